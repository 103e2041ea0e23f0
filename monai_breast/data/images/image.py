"""The one form in which every file format arrives."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from monai_breast.errors import InputError

MAX_SLICE_PIXELS = 80_000_000
MAX_VOXELS = 1_500_000_000
MAX_FILES = 20_000
AIR_HU = -1024
AXIAL_COSINE = 0.7  # the least between an axial slice's normal and the patient's long axis


@dataclass(frozen=True)
class Geometry:
    """Where pixels lie in the patient, in LPS millimetres: x runs to the left, y to the back, z to the head.

    Attributes:
        column_step: From a pixel to the one on its right.
        row_step: From a pixel to the one below it.
        origins: The centre of each slice's first pixel, shape (slices, 3). Slices need not be evenly spaced.
    """

    column_step: np.ndarray
    row_step: np.ndarray
    origins: np.ndarray

    @property
    def normal(self) -> np.ndarray:
        normal = np.cross(self.column_step, self.row_step)
        return normal / np.linalg.norm(normal)

    def position(self, slice_index: int, row: float, column: float) -> np.ndarray:
        return self.origins[slice_index] + row * self.row_step + column * self.column_step


@dataclass(frozen=True)
class Image:
    """A picture, slice or volume.

    Attributes:
        pixels: One channel, shape (slices, rows, columns), never transposed or turned.
        hounsfield: Whether the values are Hounsfield units. Otherwise higher is brighter.
        numbers: What users call each slice: its DICOM InstanceNumber, or else its place in the stack, from 1.
        files: The file behind each slice.
        geometry: None if the file does not place the image in the patient.
        modality: DICOM's word for it, or None for other formats.
        vendor: DICOM's Manufacturer.
        uids: Each slice's SOPInstanceUID, for DICOM.
        view: `CC` or `MLO`, if a mammogram's header says so.
        for_processing: Whether the header calls it the detector's raw image, not meant for display.
        numbers_ambiguous: True if InstanceNumbers repeat or are missing, so that `numbers` are not a viewer's.
        gaps: A description of each place where slices are missing.
        skipped: The name of each file that was left out, and the reason.
    """

    pixels: np.ndarray
    hounsfield: bool
    numbers: tuple[int, ...]
    files: tuple[Path, ...]
    geometry: Geometry | None = None
    modality: str | None = None
    vendor: str = ""
    uids: tuple[str, ...] = ()
    view: str | None = None
    for_processing: bool = False
    numbers_ambiguous: bool = False
    gaps: tuple[str, ...] = ()
    skipped: tuple[tuple[str, str], ...] = ()


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong with a file into an `InputError` that names it."""
    try:
        if not path.exists():
            raise InputError("there is no such file.")
        yield
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from error
    except MemoryError:
        raise
    except Exception as error:  # the decoders share no base exception
        reason = " ".join(str(error).replace(str(path), path.name).split())
        raise InputError(f"{path.name} cannot be read ({reason}). Export it again.") from error


def check_size(slices: int, rows: int, columns: int) -> None:
    """Refuse an oversized image from its header, before it is decoded."""
    if rows * columns > MAX_SLICE_PIXELS or slices * rows * columns > MAX_VOXELS:
        raise InputError(
            f"{slices} x {rows} x {columns} pixels is over the limit of {MAX_SLICE_PIXELS:,} a slice "
            f"or {MAX_VOXELS:,} a volume."
        )
