"""Cutting a mammogram down to its breast, so that neither padding nor the detector's size changes what is seen."""

from collections.abc import Hashable, Mapping
from typing import Any

import cv2
import numpy as np
from monai.transforms import MapTransform

from monai_breast.transforms.grey import as_bytes, channels

_BLACK = 12  # and under; JPEG rings up to here beside an outline
_LEAST_SHARE = 0.05  # of the largest part; markers and text are smaller
_GRID = 512


def breast_box(plane: np.ndarray) -> tuple[slice, slice]:
    """The rows and columns that hold the large parts that are not black."""
    step = max(1, max(plane.shape) // _GRID)
    bright = (as_bytes(plane[::step, ::step]) > _BLACK).view(np.uint8)
    parts = cv2.connectedComponentsWithStats(bright)[2][1:]
    if not len(parts):
        return slice(0, plane.shape[0]), slice(0, plane.shape[1])
    left, top, width, height, _ = step * parts[parts[:, -1] >= _LEAST_SHARE * parts[:, -1].max()].T
    return slice(top.min(), (top + height).max()), slice(left.min(), (left + width).max())


class TrimBackgroundd(MapTransform):
    """Crop to the `breast_box`, with `KEY_mask` if there is one. `KEY_shape` becomes the crop's."""

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        case = dict(data)
        for key in self.key_iterator(data):
            rows, columns = breast_box(channels(case[key])[0])
            case |= {name: case[name][:, rows, columns].contiguous() for name in (key, f"{key}_mask") if name in case}
            case[f"{key}_shape"] = list(case[key].shape[1:])
        return case
