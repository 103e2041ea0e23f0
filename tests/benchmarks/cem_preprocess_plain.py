"""The same steps, called one by one in NumPy and scikit-image. The mask is LIBRA's recipe at our working size."""

import numpy as np
from scipy import ndimage
from skimage import exposure, feature, filters, io, measure, morphology, restoration, transform

SIZE = 512


def breast_masks(image, view):
    small = transform.rescale(image, 320 / max(image.shape))
    flipped = small[:, : small.shape[1] // 2].sum() < small[:, small.shape[1] // 2 :].sum()
    small = small[:, ::-1] if flipped else small
    parts = measure.label(morphology.opening(small > filters.threshold_triangle(small) + 0.02, morphology.disk(3)))
    tissue = breast = ndimage.binary_fill_holes(parts == np.bincount(parts[parts > 0]).argmax())
    if view == "MLO":
        edges = feature.canny(small, 2, 0.01, 0.03, mask=morphology.erosion(tissue, morphology.disk(5)))
        votes, angles, distances = transform.hough_line(edges[: len(edges) // 2], np.radians(np.linspace(5, 50, 128)))
        distance, angle = np.unravel_index(votes.argmax(), votes.shape)
        y, x = np.indices(small.shape)
        breast = tissue & (x * np.cos(angles[angle]) + y * np.sin(angles[angle]) > distances[distance])
    return [transform.resize(mask[:, ::-1] if flipped else mask, (SIZE, SIZE), order=0) for mask in (tissue, breast)]


def windowed(path, view):
    """What comes before the histogram reference is needed."""
    image = io.imread(path, as_gray=True)
    image = image / 255 if image.dtype == np.uint8 else image
    scaled = exposure.rescale_intensity(image, tuple(np.percentile(image, [5, 99.5])), (0, 1))
    return (transform.resize(scaled, (SIZE, SIZE)) * 255).round().astype(np.uint8), *breast_masks(image, view)


def enhanced(image, tissue, breast, reference):
    quantiles = np.bincount(image[tissue], minlength=256).cumsum() / tissue.sum()
    table = np.interp(quantiles, reference.cumsum(), np.arange(256))
    image = filters.unsharp_mask(np.where(tissue, table[image], image) / 255, 5, 1)
    image = exposure.equalize_adapthist(image, SIZE // 8, clip_limit=2 / 256)
    image = restoration.denoise_wavelet(image, wavelet="db1", wavelet_levels=2, method="BayesShrink")
    return (transform.resize(image * breast, (224, 224)).clip(0, 1) * 255).round().astype(np.uint8)


def run(folder):
    reference, paths = np.load(folder / "reference.npy"), sorted(folder.glob("*.jpg"))
    np.save(folder / "plain.npy", [enhanced(*windowed(path, path.stem[3:]), reference) for path in paths])
