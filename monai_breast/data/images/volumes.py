"""NIfTI and NRRD. Their first index is the column, the second the row and the third the slice."""

from pathlib import Path

import nibabel
import nrrd
import numpy as np

from monai_breast.data.images.image import AIR_HU, Geometry, Image, check_size
from monai_breast.errors import InputError

_NRRD_TO_LPS = {
    **dict.fromkeys(("left-posterior-superior", "lps"), (1, 1, 1)),
    **dict.fromkeys(("left-anterior-superior", "las"), (1, -1, 1)),
    **dict.fromkeys(("right-anterior-superior", "ras"), (-1, -1, 1)),
}
_MILLIMETRES = {"meter": 1000.0, "micron": 0.001}
# These formats name no unit. Of the images that we read, only CT has values this low, as air.
_AIR_BELOW = -500


def read_nifti(path: Path) -> Image:
    volume = nibabel.load(path, mmap=False)
    if not isinstance(volume, nibabel.Nifti1Image):
        raise InputError("this NIfTI file holds no image.")
    header, shape = volume.header, _three_axes(volume.shape)
    to_lps = None
    # Home-made conversions write the identity for "unknown". Believing it would put the back in front.
    if (header["sform_code"] or header["qform_code"]) and not np.array_equal(volume.affine, np.eye(4)):
        to_lps = np.diag([-1, -1, 1]) @ volume.affine[:3] * _MILLIMETRES.get(header.get_xyzt_units()[0], 1.0)
    return _image(path, np.asanyarray(volume.dataobj).reshape(shape), to_lps)


def read_nrrd(path: Path) -> Image:
    shape = _three_axes(tuple(map(int, nrrd.read_header(str(path))["sizes"])))
    voxels, header = nrrd.read(str(path))
    signs, to_lps = _NRRD_TO_LPS.get(header.get("space", "").lower()), None
    if signs and "space directions" in header:
        steps = [step for step in header["space directions"] if not np.isnan(step).any()]
        steps += [np.cross(*steps)] if len(steps) == 2 else []
        to_lps = np.diag(signs) @ np.column_stack([*steps, header.get("space origin", np.zeros(3))])
    return _image(path, voxels.reshape(shape), to_lps)


def _three_axes(shape: tuple[int, ...]) -> tuple[int, int, int]:
    columns, rows, slices, *others = (*shape, 1, 1)
    if any(length > 1 for length in others):
        raise InputError(f"its shape is {shape}. Give one 3-D volume, not several phases or channels.")
    check_size(slices, rows, columns)
    return columns, rows, slices


def _image(path: Path, voxels: np.ndarray, to_lps: np.ndarray | None) -> Image:
    pixels = voxels.T
    hounsfield = bool(np.nanmin(pixels) < _AIR_BELOW)
    if pixels.dtype.kind == "f":  # resampling tools leave NaN outside the field of view
        pixels = np.nan_to_num(pixels.astype(np.float32), copy=False, nan=AIR_HU if hounsfield else 0)
    geometry = None
    if to_lps is not None:
        geometry = Geometry(to_lps[:, 0], to_lps[:, 1], to_lps[:, 3] + np.outer(range(len(pixels)), to_lps[:, 2]))
    return Image(pixels, hounsfield, tuple(range(1, len(pixels) + 1)), (path,) * len(pixels), geometry)
