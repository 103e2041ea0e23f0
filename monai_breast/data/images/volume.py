"""An MRI volume on a regular grid, of which only the part that is needed is ever decoded."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

Region = tuple[slice, slice, slice]  # of slices, rows and columns


@dataclass(frozen=True, eq=False)
class Volume:
    """One phase, b-value or map.

    Attributes:
        read: From a region to its values, as float32 of shape (slices, rows, columns).
        shape: Columns, rows and slices: the order of an index (i, j, k).
        affine: From (i, j, k, 1) to LPS millimetres, 4 x 4. A whole index is the centre of a voxel.
        name: The file's or folder's, for messages.
        numbers: Each slice's DICOM InstanceNumber, if it has one of its own.
        placed: False if the file gives no position, so that the affine is only NIfTI's default.
        exam: DICOM's PatientID and StudyInstanceUID, to compare between sequences. They are never stored or shown.
        vendor: DICOM's Manufacturer.
        uid: The SOPInstanceUID of its middle slice.
        other_body_part: If its header names one.
    """

    read: Callable[[Region], np.ndarray]
    shape: tuple[int, int, int]
    affine: np.ndarray
    name: str = ""
    numbers: tuple[int, ...] = ()
    placed: bool = True
    exam: tuple[str, str] = ("", "")
    vendor: str = ""
    uid: str = ""
    other_body_part: str = ""

    @classmethod
    def of(cls, voxels: np.ndarray, affine: np.ndarray, name: str = "") -> "Volume":
        """From an array of shape (slices, rows, columns). NaN, which resampling tools leave, reads as 0."""

        def read(region: Region) -> np.ndarray:
            return np.nan_to_num(np.array(voxels[region], np.float32, order="C"), copy=False, posinf=0, neginf=0)

        slices, rows, columns = voxels.shape
        return cls(read, (columns, rows, slices), affine, name)

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    def pixels(self) -> np.ndarray:
        return self.read(np.s_[:, :, :])

    def middle_slice(self) -> np.ndarray:
        return self._slice(self.shape[2] // 2)

    def slice_through(self, position: np.ndarray) -> np.ndarray:
        """The nearest stored one."""
        return self._slice(int(np.clip(round(self.indices(position)[2]), 0, self.shape[2] - 1)))

    def _slice(self, number: int) -> np.ndarray:
        return self.read(np.s_[number : number + 1, :, :])[0]

    def positions(self, indices: np.ndarray) -> np.ndarray:
        """LPS millimetres of indices of shape (..., 3)."""
        return indices @ self.affine[:3, :3].T + self.affine[:3, 3]

    def indices(self, positions: np.ndarray) -> np.ndarray:
        return (positions - self.affine[:3, 3]) @ np.linalg.inv(self.affine[:3, :3]).T

    def centres(self) -> np.ndarray:
        """The position of every voxel, shape (slices, rows, columns, 3)."""
        return self.positions(np.indices(self.shape).T)

    def whole_extent(self) -> np.ndarray:
        """The positions of its eight corners."""
        return self.positions(np.indices((2, 2, 2)).reshape(3, -1).T * self.shape - 0.5)

    def covers(self, positions: np.ndarray) -> np.ndarray:
        indices = self.indices(positions)
        return np.asarray(((indices >= -0.5) & (indices <= np.subtract(self.shape, 0.5))).all(axis=-1))

    def around(self, positions: np.ndarray) -> "Volume":
        """The block that holds these positions with a voxel to spare, decoded. It has one voxel at least."""
        indices, last = self.indices(positions), np.subtract(self.shape, 1)
        low = np.clip(np.floor(indices.min(axis=0)) - 1, 0, last).astype(int)
        high = np.clip(np.ceil(indices.max(axis=0)) + 1, 0, last).astype(int) + 1
        affine = self.affine.copy()
        affine[:3, 3] = self.positions(low)
        return Volume.of(self.read(np.s_[low[2] : high[2], low[1] : high[1], low[0] : high[0]]), affine, self.name)

    def moved(self, millimetres: np.ndarray) -> "Volume":
        affine = self.affine.copy()
        affine[:3, 3] += millimetres
        return replace(self, affine=affine)

    def same_grid(self, other: "Volume") -> bool:
        return self.shape == other.shape and np.allclose(self.affine, other.affine, atol=0.01)
