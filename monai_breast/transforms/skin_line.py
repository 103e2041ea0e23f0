"""Telling tissue from air, markers and film edges on a mammogram. Lengths are pixels at `WORKING_SIZE`."""

import cv2
import numpy as np

from monai_breast.transforms.grey import fitted_within
from monai_breast.transforms.morphology import bounds, closed, dilated, filled, largest, opened

WORKING_SIZE = 320
SKIN_MARGIN = 6  # on either side of the skin line, and neither tissue nor air
_CLUTTER_RADIUS = 8  # markers and film edges are thinner than twice this; a breast is not
_FLAT = 0.35  # grey levels a pixel: air is flatter, and the fall in thickness towards the skin is steeper
_EDGE_SHARE = 0.15  # of the picture, within which a film's edge is looked for


def working_copy(plane: np.ndarray) -> np.ndarray:
    """A small copy of a picture of any range, scaled from 0 to 255."""
    plane = plane if plane.dtype == np.uint8 else plane.astype(np.float32, copy=False)
    if max(plane.shape) > 2 * WORKING_SIZE:  # in 8 bits while it is large, which is much faster
        plane = fitted_within(plane, 2 * WORKING_SIZE)
    small = fitted_within(plane.astype(np.float32), WORKING_SIZE)
    return (small - small.min()) * (255 / (np.ptp(small) or np.float32(1)))


def enlarged(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return cv2.resize(np.ascontiguousarray(mask) * np.uint8(255), shape[::-1], interpolation=cv2.INTER_LINEAR) > 127


def find_tissue(plane: np.ndarray) -> np.ndarray:
    """The breast with its muscle and folds, at the picture's size."""
    return enlarged(working_tissue(working_copy(plane)), plane.shape)


def working_tissue(grey: np.ndarray) -> np.ndarray:
    """The same for a `working_copy`. It is empty if nothing is large enough to be a breast."""
    tissue = np.zeros(grey.shape, dtype=bool)
    x0, y0, x1, y1 = bounds(opened(grey > 1, 1))  # without black padding
    if min(x1 - x0, y1 - y0) > 2 * _CLUTTER_RADIUS:
        tissue[y0:y1, x0:x1] = _tissue_in_frame(np.ascontiguousarray(grey[y0:y1, x0:x1]))
    return tissue


def wall_contacts(tissue: np.ndarray) -> tuple[float, float]:
    """The share of the tissue's height that it fills near its left end and near its right. The chest wall's is more."""
    x0, y0, x1, y1 = bounds(tissue)
    heights, reach = tissue[y0:y1, x0:x1].mean(axis=0), max(1, (x1 - x0) // 6)
    return float(heights[:reach].mean()), float(heights[-reach:].mean())


def _tissue_in_frame(grey: np.ndarray) -> np.ndarray:
    smooth = cv2.medianBlur(grey, 3)
    air_level, rough = _rough_tissue(smooth)
    if not rough.any():
        return rough
    surely_tissue = air_level + 0.15 * (np.percentile(smooth[rough], 90) - air_level)
    above_air = (smooth > _air_ceiling(smooth, air_level, surely_tissue)) | (smooth > surely_tissue)
    above_air = closed(_without_film_edges(above_air), 2)
    # The opening also takes the nipple and the corners at the chest wall, which get back their part.
    tissue = largest(dilated(_solid(above_air), _CLUTTER_RADIUS) & opened(above_air, 2))
    return _walled(tissue) if tissue.any() else rough


def _solid(mask: np.ndarray) -> np.ndarray:
    """The largest part that is thick throughout. A strip along the picture's edge counts as thin."""
    depth = cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    core = largest(depth > _CLUTTER_RADIUS)
    return dilated(core, _CLUTTER_RADIUS) & mask


def _rough_tissue(smooth: np.ndarray) -> tuple[float, np.ndarray]:
    """The lowest threshold that leaves a breast's shape and not the whole film, with that shape."""
    levels = smooth.min() + np.arange(3, 160, 4)
    for level in levels:
        rough = _solid(smooth > level)
        if not _spans_frame(rough):
            break
    if not rough.any() or _spans_frame(rough):  # no air in view
        level, rough = levels[0], _solid(smooth > levels[0])
    return float(level), rough


def _spans_frame(mask: np.ndarray) -> bool:
    """Whether a region reaches both sides along much of their height, or at a corner. A breast narrows to a nipple."""
    inset, corner = mask.shape[1] // 25, len(mask) // 12 + 1
    sides = (mask[:, inset], mask[:, -1 - inset])
    return all(side.mean() > (0.4 if side[:corner].any() or side[-corner:].any() else 0.7) for side in sides)


def _air_ceiling(smooth: np.ndarray, air_level: float, surely_tissue: float) -> np.ndarray | float:
    """The brightest that air can be at each pixel, by the nearest flat, dark patches: film is fogged unevenly."""
    blurred = cv2.GaussianBlur(smooth, (0, 0), 1.5)
    slope = np.hypot(*np.gradient(blurred))
    air = opened(closed(slope < _FLAT, 1) & (blurred < surely_tissue), 4)
    if air.mean() < 0.02:
        return air_level
    _, nearest = cv2.distanceTransformWithLabels((~air).view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)
    background = cv2.GaussianBlur(blurred[air][nearest - 1], (0, 0), 3)
    return background + max(1.5, 4 * float((smooth - blurred)[air].std()))


def _without_film_edges(mask: np.ndarray) -> np.ndarray:
    """Where a bright band runs along a border and ends abruptly, continue the first line inside it to the border."""
    mask = mask.copy()
    for lines in (mask.T, mask.T[::-1], mask, mask[::-1]):
        shares = lines[: round(_EDGE_SHARE * len(lines)) + 4].mean(axis=1)
        ends = np.flatnonzero((shares[:-4] > 0.7) & (shares[:-4] - shares[4:] > 0.3))
        if len(ends):
            lines[: ends[-1] + 4] &= lines[ends[-1] + 4]
    return mask


def _walled(tissue: np.ndarray) -> np.ndarray:
    """Fill holes, also the dark folds that open onto the chest wall."""
    left, right = wall_contacts(tissue)
    x0, _, x1, _ = bounds(tissue)
    wall = np.zeros_like(tissue)
    wall[:, x0 if left >= right else x1 - 1] = True
    return tissue | opened(filled(tissue | wall), 1)
