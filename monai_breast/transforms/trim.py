"""Cutting a mammogram down to its breast, so that neither padding nor the detector's size changes what is seen."""

from collections.abc import Hashable, Mapping
from typing import Any

import cv2
import numpy as np
from monai.transforms import MapTransform

from monai_breast.transforms.grey import as_bytes, channels, like, resized
from monai_breast.transforms.morphology import bounds, dilated, opened
from monai_breast.transforms.skin_line import SKIN_MARGIN, enlarged, working_copy, working_tissue

_BLACK = 12  # and under; JPEG rings up to here beside an outline
_LEAST_SHARE = 0.05  # of the largest part; markers and text are smaller
_GRID = 512
_WIDENED = 1.2


def breast_box(plane: np.ndarray) -> tuple[slice, slice]:
    """The rows and columns that hold the large parts that are not black."""
    step = max(1, max(plane.shape) // _GRID)
    bright = (as_bytes(plane[::step, ::step]) > _BLACK).view(np.uint8)
    parts = cv2.connectedComponentsWithStats(bright)[2][1:]
    if not len(parts):
        return slice(0, plane.shape[0]), slice(0, plane.shape[1])
    left, top, width, height, _ = step * parts[parts[:, -1] >= _LEAST_SHARE * parts[:, -1].max()].T
    return slice(top.min(), (top + height).max()), slice(left.min(), (left + width).max())


def on_black(plane: np.ndarray) -> np.ndarray:
    """With all outside the breast black, if grey air or a frame would otherwise widen its box."""
    tissue = working_tissue(working_copy(plane))
    if not tissue.any():
        return plane
    x0, y0, x1, y1 = bounds(tissue)
    rows, columns = breast_box(plane)
    box_share = (rows.stop - rows.start) * (columns.stop - columns.start) / plane.size
    air = ~dilated(tissue, SKIN_MARGIN)
    stray = air & (resized(as_bytes(plane), *tissue.shape) > _BLACK)
    widened = box_share > _WIDENED * (x1 - x0) * (y1 - y0) / tissue.size
    # A thick part beside the breast is the armpit or the shoulder, and stays.
    if stray.sum() > air.sum() / 2 or (widened and not opened(stray, SKIN_MARGIN).any()):
        return plane * enlarged(dilated(tissue, 1), plane.shape)
    return plane


class TrimBackgroundd(MapTransform):
    """Crop a picture `on_black` to its `breast_box`, with any `KEY_mask`. `KEY_shape` becomes the crop's."""

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        case = dict(data)
        for key in self.key_iterator(data):
            case[key] = like(case[key], [on_black(channels(case[key])[0])])
            rows, columns = breast_box(channels(case[key])[0])
            case |= {name: case[name][:, rows, columns].contiguous() for name in (key, f"{key}_mask") if name in case}
            case[f"{key}_shape"] = list(case[key].shape[1:])
        return case
