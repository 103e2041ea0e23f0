"""A lesion's box in patient coordinates, from millimetres, 3D Slicer markups or a mask."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from monai_breast.data.images.image import reading
from monai_breast.data.images.mri import file_volumes
from monai_breast.data.images.volume import Volume
from monai_breast.errors import InputError

_MAX_MARKUPS_BYTES = 10_000_000
# Slicer recognises the format by this name.
_MARKUPS_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)
_SEPARATE_LESIONS_MM = 10
_CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))


@dataclass(frozen=True, eq=False)
class Box:
    """A box in LPS millimetres. Its faces are its outer edges, not the centres of its last voxels.

    Attributes:
        centre: Its position.
        size: Its length along each of its axes.
        axes: Those axes, as unit columns.
    """

    centre: np.ndarray
    size: np.ndarray
    axes: np.ndarray = field(default_factory=lambda: np.eye(3))

    @classmethod
    def from_millimetres(cls, numbers: Sequence[float]) -> "Box":
        """From `x0 y0 z0 x1 y1 z1`, two opposite corners."""
        first, second = np.reshape(numbers, (2, 3))
        return cls((first + second) / 2, np.abs(second - first).astype(float))

    @classmethod
    def from_indices(cls, first: np.ndarray, last: np.ndarray, volume: Volume) -> "Box":
        """Around the voxels from one index (i, j, k) to another, both included, along the volume's axes."""
        size = (np.abs(last - first) + 1) * volume.spacing
        return cls(volume.positions((first + last) / 2), size, volume.affine[:3, :3] / volume.spacing)

    @classmethod
    def of_volume(cls, volume: Volume) -> "Box":
        return cls.from_indices(np.zeros(3), np.subtract(volume.shape, 1), volume)

    @classmethod
    def holding(cls, positions: np.ndarray, axes: np.ndarray) -> "Box":
        """The smallest along these axes that holds positions of shape (n, 3)."""
        along = positions @ axes
        return cls(axes @ (along.min(axis=0) + along.max(axis=0)) / 2, np.ptp(along, axis=0), axes)

    def points(self, shares: np.ndarray = _CORNERS) -> np.ndarray:
        """Positions at shares of each side from the centre, shape (n, 3); by default the corners."""
        return self.centre + (shares * self.size) @ self.axes.T

    def same_as(self, other: "Box") -> bool:
        """Whichever way round their axes run."""
        apart = np.linalg.norm(self.points()[:, None] - other.points(), axis=-1)
        return bool(apart.min(axis=1).max() < 0.01)

    def cube(self, margin: float) -> "Box":
        """On the longest side, with `margin` millimetres all round, along the patient's axes."""
        return Box(self.centre, np.full(3, self.size.max() + 2 * margin))

    def holds(self, positions: np.ndarray) -> np.ndarray:
        return (np.abs((positions - self.centre) @ np.linalg.inv(self.axes).T) <= self.size / 2 + 1e-6).all(axis=-1)

    def share_within(self, volume: Volume) -> float:
        steps = np.linspace(-0.45, 0.45, 10)
        return float(volume.covers(self.points(np.array(list(product(steps, repeat=3))))).mean())

    def index_bounds(self, volume: Volume) -> np.ndarray:
        """Its lowest and highest (i, j, k) on a grid, shape (2, 3)."""
        indices = volume.indices(self.points())
        return np.array([indices.min(axis=0), indices.max(axis=0)])


def describe_extent(positions: np.ndarray) -> str:
    ranges = zip("xyz", positions.min(axis=0), positions.max(axis=0), strict=True)
    return ", ".join(f"{axis} {low:.0f} to {high:.0f}" for axis, low, high in ranges)


def read_markups(path: Path, number: int | None = None) -> Box:
    """The only ROI of a 3D Slicer markups file, or the one of that number, counted from 1."""
    boxes = markups_boxes(path)
    with reading(path):
        return boxes[_chosen(list(range(1, len(boxes) + 1)), number, "ROIs") - 1]


def markups_boxes(path: Path, *, required: bool = True) -> list[Box]:
    """Every ROI of a 3D Slicer markups file. Empty ROIs do not count."""
    with reading(path):
        if path.stat().st_size > _MAX_MARKUPS_BYTES:
            raise InputError(f"it is over the limit of {_MAX_MARKUPS_BYTES // 10**6} MB for markups.")
        content = json.loads(path.read_bytes())
        markups = content.get("markups", ()) if isinstance(content, dict) else ()
        rois = [one for one in markups if one.get("type") == "ROI" and all(one.get("size", [0]))]
        if not rois and required:
            raise InputError("it holds no ROI box. In 3D Slicer, draw an ROI and save it as .mrk.json.")
        return list(map(_roi_box, rois))


def _roi_box(roi: Mapping[str, Any]) -> Box:
    signs = {"LPS": (1, 1, 1), "RAS": (-1, -1, 1)}.get(system := roi.get("coordinateSystem", "LPS"))
    if signs is None or roi.get("coordinateUnits", "mm") != "mm":
        raise InputError(f"its coordinates are {system} in {roi.get('coordinateUnits')}. Save it in LPS and mm.")
    axes = np.diag(signs) @ np.reshape(roi.get("orientation", np.eye(3)), (3, 3))
    if not np.allclose(axes.T @ axes, np.eye(3), atol=0.01):
        raise InputError("its ROI is skewed or scaled. Draw it again, without a transform.")
    centre, size = (np.reshape(roi[name], 3).astype(float) for name in ("center", "size"))
    if not (np.isfinite([centre, size]).all() and (size > 0).all()):
        raise InputError("its ROI's centre or size is not three real lengths. Draw it again.")
    return Box(centre * signs, size, axes)


def as_markups(box: Box, name: str) -> dict[str, Any]:
    """As 3D Slicer saves an ROI. Its orientation must be a rotation, so a mirrored grid's last axis is reversed."""
    axes, centre = box.axes * [1, 1, np.sign(np.linalg.det(box.axes))], box.centre.tolist()
    roi = {"type": "ROI", "name": name, "coordinateSystem": "LPS", "coordinateUnits": "mm", "roiType": "Box"}
    shape = {"center": centre, "size": box.size.tolist(), "orientation": axes.ravel().tolist()}
    point = {"id": "1", "label": name, "position": centre, "positionStatus": "defined"}
    return {"@schema": _MARKUPS_SCHEMA, "markups": [roi | shape | {"controlPoints": [point]}]}


def read_mask(path: Path, label: int | None = None) -> tuple[Box, Volume]:
    """The box around a mask's only label, or around the given one, and the mask itself."""
    with reading(path):
        mask, *layers = file_volumes(path)[0]
        if layers:
            raise InputError("it has several layers or phases. Export the lesion as a 3-D label map.")
        values = mask.pixels()
        labels = np.unique(values[values != 0])
        if not len(labels) or len(labels) > 255 or (labels != labels.round()).any():
            raise InputError("it is empty, or is no mask. A mask has 0 outside the lesion and a whole number inside.")
        return box_around(values == _chosen(labels.astype(int).tolist(), label, "labels"), mask), mask


def box_around(inside: np.ndarray, grid: Volume) -> Box:
    """Of one lesion's voxels, which have the shape (slices, rows, columns)."""
    filled = [np.flatnonzero(inside.any(axis=others)) for others in ((0, 1), (0, 2), (1, 2))]
    gaps = [(np.diff(own).max(initial=1) - 1) * step for own, step in zip(filled, grid.spacing, strict=True)]
    if max(gaps) > _SEPARATE_LESIONS_MM:
        raise InputError(f"it has parts {max(gaps):.0f} mm apart. Erase the stray one, or give each its own label.")
    first, last = np.transpose([own[[0, -1]] for own in filled])
    return Box.from_indices(first, last, grid)


def _chosen(numbers: list[int], wanted: int | None, what: str) -> int:
    if wanted in numbers or (wanted is None and len(numbers) == 1):
        return wanted or numbers[0]
    raise InputError(f"it has the {what} {', '.join(map(str, numbers))}. Give this lesion's in the 'box_label' column.")
