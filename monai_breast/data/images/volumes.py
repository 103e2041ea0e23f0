"""NIfTI and NRRD. Their first index is the column, the second the row and the third the slice."""

from dataclasses import dataclass
from math import prod
from pathlib import Path

import nibabel
import nrrd
import numpy as np

from monai_breast.data.images.image import AIR_HU, Geometry, Image, check_size
from monai_breast.errors import InputError

VOLUME_ENDINGS = (".nii", ".nii.gz", ".nrrd", ".nhdr")
_NRRD_TO_LPS = {
    **dict.fromkeys(("left-posterior-superior", "lps"), (1, 1, 1)),
    **dict.fromkeys(("left-anterior-superior", "las"), (1, -1, 1)),
    **dict.fromkeys(("right-anterior-superior", "ras"), (-1, -1, 1)),
}
_MILLIMETRES = {"meter": 1000.0, "micron": 0.001}
_SECONDS = {"sec": 1.0, "msec": 0.001}
# These formats name no unit. Of the images that we read, only CT has values this low, as air.
_AIR_BELOW = -500


@dataclass(frozen=True)
class VolumeFile:
    """What a file holds.

    Attributes:
        voxels: Shape (volumes, slices, rows, columns). An uncompressed NIfTI file is only mapped.
        to_lps: From (column, row, slice, 1) to LPS millimetres, shape (3, 4); None if the file does not say.
        seconds: From one volume to the next, or 0.
    """

    voxels: np.ndarray
    to_lps: np.ndarray | None
    seconds: float = 0.0


def open_volume_file(path: Path, *, mapped: bool = True) -> VolumeFile:
    return _nrrd(path) if path.suffix.lower() in (".nrrd", ".nhdr") else _nifti(path, mapped)


def read_volume_file(path: Path) -> Image:
    file = open_volume_file(path, mapped=False)
    if len(file.voxels) > 1:
        raise InputError(f"its shape is {file.voxels.T.shape}. Give one 3-D volume, not several phases or channels.")
    pixels, to_lps = file.voxels[0], file.to_lps
    hounsfield = bool(np.nanmin(pixels) < _AIR_BELOW)
    if pixels.dtype.kind == "f":  # resampling tools leave NaN outside the field of view
        pixels = np.nan_to_num(pixels.astype(np.float32), copy=False, nan=AIR_HU if hounsfield else 0)
    geometry = None
    if to_lps is not None:
        geometry = Geometry(to_lps[:, 0], to_lps[:, 1], to_lps[:, 3] + np.outer(range(len(pixels)), to_lps[:, 2]))
    return Image(pixels, hounsfield, tuple(range(1, len(pixels) + 1)), (path,) * len(pixels), geometry)


def _nifti(path: Path, mapped: bool) -> VolumeFile:
    volume = nibabel.load(path, mmap=mapped)
    if not isinstance(volume, nibabel.Nifti1Image):
        raise InputError("this NIfTI file holds no image.")
    header, shape = volume.header, _four_axes(volume.shape)
    to_lps, (space, time) = None, header.get_xyzt_units()
    # Home-made conversions write the identity for "unknown". Believing it would put the back in front.
    if (header["sform_code"] or header["qform_code"]) and not np.array_equal(volume.affine, np.eye(4)):
        to_lps = np.diag([-1, -1, 1]) @ volume.affine[:3] * _MILLIMETRES.get(space, 1.0)
    seconds = float(header["pixdim"][4]) * _SECONDS.get(time, 0.0)
    return VolumeFile(np.asanyarray(volume.dataobj).reshape(shape, order="F").T, to_lps, seconds)


def _nrrd(path: Path) -> VolumeFile:
    header = nrrd.read_header(str(path))
    steps = header.get("space directions", ())
    # 3D Slicer and ITK put the list of volumes first.
    order = sorted(range(header["dimension"]), key=lambda axis: axis < len(steps) and np.isnan(steps[axis]).any())
    shape = _four_axes(tuple(int(header["sizes"][axis]) for axis in order))
    signs, to_lps = _NRRD_TO_LPS.get(header.get("space", "").lower()), None
    if signs and len(steps):
        steps = [step for step in steps if not np.isnan(step).any()]
        steps += [np.cross(*steps)] if len(steps) == 2 else []
        to_lps = np.diag(signs) @ np.column_stack([*steps, header.get("space origin", np.zeros(3))])
    return VolumeFile(nrrd.read(str(path))[0].transpose(order).reshape(shape, order="F").T, to_lps)


def _four_axes(shape: tuple[int, ...]) -> tuple[int, int, int, int]:
    columns, rows, slices, *others = (*shape, 1, 1)
    check_size(slices * prod(others), rows, columns)
    return columns, rows, slices, prod(others)
