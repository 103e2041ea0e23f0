"""Two ways to box the breasts on an upright slice. Each returns the picture's left box, then its right."""

import math

import cv2
import numpy as np

from monai_breast.errors import InputError
from monai_breast.transforms.morphology import bounds
from monai_breast.transforms.upright import Box

# The paper's, from its section 2.7.
_THRESHOLD, _CLOSING_SIZE, _CLOSING_ITERATIONS, _ANTERIOR_SHARE, _TRIM = 15, 15, 3, 0.35, 0.2
# Our own: a little behind the mid-axillary line, as a share of the way from breastbone to back.
_DEPTH_SHARE, _MARGIN_SHARE = 0.55, 0.015


def paper_boxes(grey: np.ndarray) -> list[Box]:
    """The middle of each half of the anterior 35% of whatever is brighter than 15."""
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (_CLOSING_SIZE, _CLOSING_SIZE))
    body = cv2.morphologyEx((grey > _THRESHOLD).view(np.uint8), cv2.MORPH_CLOSE, kernel, iterations=_CLOSING_ITERATIONS)
    contours, _ = cv2.findContours(body, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        raise InputError(f"no pixel is brighter than {_THRESHOLD}, so there is no body to crop.")
    mask = cv2.drawContours(np.zeros_like(body), [max(contours, key=cv2.contourArea)], -1, (1,), cv2.FILLED) > 0
    x0, y0, x1, y1 = bounds(mask)
    boxes = []
    for left, top, right, bottom in _halves(mask, (x0 + x1) // 2, y0 + int(_ANTERIOR_SHARE * (y1 - y0))):
        dx, dy = int(_TRIM * (right - left)), int(_TRIM * (bottom - top))
        boxes.append((left + dx, top + dy, right - dx, bottom - dy))
    return boxes


def anatomical_boxes(torso: np.ndarray, shape: tuple[int, ...]) -> list[Box]:
    """All of each side from the midline to the flank, and from the skin to behind the mid-axillary line.

    Args:
        torso: The torso's mask, at any scale.
        shape: Rows and columns of the picture that the boxes are for.
    """
    rows, columns = np.nonzero(torso)
    middle, width = round(columns.mean() + 0.5), np.ptp(columns) + 1
    # Depth is measured at the midline, so that it does not shrink as breasts grow.
    midline = rows[np.abs(columns - middle) <= max(1, 0.03 * width)]
    midline = midline if len(midline) else rows
    floor = round(midline.min() + _DEPTH_SHARE * np.ptp(midline))
    (a0, a_top, _, _), (_, b_top, b1, _) = _halves(torso, middle, floor)
    margin = _MARGIN_SHARE * width
    # Both boxes share their rows, so that a difference between the crops is one between the breasts.
    top = min(a_top, b_top) - margin
    y_scale, x_scale = np.divide(shape, torso.shape)
    y0, y1 = max(0, math.floor(top * y_scale)), math.ceil(floor * y_scale)
    x0, x1 = max(0, math.floor((a0 - margin) * x_scale)), min(shape[1], math.ceil((b1 + margin) * x_scale))
    return [(x0, y0, round(middle * x_scale), y1), (round(middle * x_scale), y0, x1, y1)]


def _halves(mask: np.ndarray, middle: int, floor: int) -> list[Box]:
    """The bounds of a mask above row `floor`, on each side of column `middle`."""
    halves = (mask[:floor, :middle], mask[:floor, middle:])
    if not all(half.any() for half in halves):
        raise InputError("only one side of a chest was found. Give an axial slice that shows both breasts.")
    x0, y0, x1, y1 = bounds(halves[1])
    return [bounds(halves[0]), (x0 + middle, y0, x1 + middle, y1)]
