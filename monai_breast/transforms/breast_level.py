"""Finding the slices of a CT volume that hold the breasts. Our extension of BAA-MIL; the constants are our own.

Fatty breasts have no outline of their own on CT, and a search for glandular tissue would pass over them. The lungs are
a steadier landmark: the breasts span about the second to the sixth rib.
"""

from collections.abc import Hashable, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from monai.config import KeysCollection
from monai.transforms import MapTransform
from scipy import ndimage

from monai_breast.errors import InputError
from monai_breast.transforms.ct_slices import Slice

_APEX_SHARE, _BASE_SHARE, _TOP_SHARE = 0.08, 0.25, 0.6  # of the largest lung cross-section
_BELOW_APEX_MM = (50.0, 200.0)  # the breasts start no higher, and may reach this low however high the diaphragm is
_MIN_LUNG_MM2 = 3_000.0
_SLAB_MM = 80.0  # a shorter volume was cut to the breasts already


def breast_slices(volume: Sequence[Slice], spacing: float = 5.0) -> list[Slice]:
    """The breast-bearing slices of a volume, from head to foot, at most `spacing` millimetres apart if possible."""
    if volume[0].z is None:
        raise InputError("the volume's header gives no orientation. Convert it again, or list its 'slices'.")
    volume = sorted(volume, key=lambda one: -(one.z or 0))
    depth = -np.array([one.z for one in volume], dtype=float)
    kept = _thinned(depth, spacing)
    volume, depth = [volume[index] for index in kept], depth[kept]
    if np.ptp(depth) < _SLAB_MM:
        return volume

    lungs = ndimage.median_filter([_lung_area(one) for one in volume], 3, mode="nearest")
    if lungs.max() < _MIN_LUNG_MM2:
        raise InputError("no lungs were found in the volume. Give a chest CT, or list its 'slices'.")
    # Gas in the bowel and the sinuses forms runs of its own; the chest is the run with most air.
    runs, count = ndimage.label(lungs > _APEX_SHARE * lungs.max())
    chest = runs == 1 + np.argmax(ndimage.sum_labels(lungs, runs, range(1, count + 1)))
    share = chest * lungs / lungs[chest].max()
    top, bottom = depth[share >= _TOP_SHARE].min(), depth[share >= _BASE_SHARE].max()
    if share[0] < _BASE_SHARE:  # the apex is in view
        apex = depth[chest].min()
        top, bottom = apex + _BELOW_APEX_MM[0], max(bottom, apex + _BELOW_APEX_MM[1])
    found = [one for one, at in zip(volume, depth, strict=True) if top <= at <= bottom]
    if not found:
        raise InputError("the volume ends above the breasts. Give a chest CT, or list its 'slices'.")
    return found


def _thinned(depth: np.ndarray, spacing: float) -> list[int]:
    kept = [0]
    for index in range(1, len(depth)):
        if index == len(depth) - 1 or depth[index + 1] - depth[kept[-1]] > spacing + 0.01:
            kept.append(index)
    return kept


def _lung_area(one: Slice) -> float:
    try:
        return float(one.torso.lungs.mean()) * one.pixels.size * (one.pixel_area or 1.0)
    except InputError:  # above the head, or between the legs
        return 0.0


class KeepBreastSlicesd(MapTransform):
    """Reduce each whole volume among a case's slices to its `breast_slices`. Slices that a user chose all stay."""

    def __init__(self, keys: KeysCollection, spacing: float = 5.0) -> None:
        super().__init__(keys)
        self.spacing = spacing

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        case = dict(data)
        for key in self.key_iterator(case):
            kept: list[Slice] = []
            for (row, searched), group in groupby(case[key], key=lambda one: (one.row, one.searched)):
                slices = list(group)
                try:
                    kept += breast_slices(slices, self.spacing) if searched else slices
                except InputError as error:
                    raise InputError(f"row {row}: {error}") from error
            case[key] = kept
        return case
