"""Short names for OpenCV's operations on boolean masks."""

from collections.abc import Iterator

import cv2
import numpy as np


def _morph(mask: np.ndarray, operation: int, radius: int) -> np.ndarray:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE if radius > 1 else cv2.MORPH_RECT, (2 * radius + 1,) * 2)
    return cv2.morphologyEx(mask.view(np.uint8), operation, disc) > 0


def opened(mask: np.ndarray, radius: int) -> np.ndarray:
    return _morph(mask, cv2.MORPH_OPEN, radius)


def closed(mask: np.ndarray, radius: int) -> np.ndarray:
    return _morph(mask, cv2.MORPH_CLOSE, radius)


def dilated(mask: np.ndarray, radius: int) -> np.ndarray:
    return _morph(mask, cv2.MORPH_DILATE, radius)


def filled(mask: np.ndarray) -> np.ndarray:
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(np.zeros(mask.shape, np.uint8), contours, -1, (1,), cv2.FILLED) > 0


def hull(mask: np.ndarray) -> np.ndarray:
    if not mask.any():
        return mask
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    corners = cv2.convexHull(np.concatenate(contours))
    return cv2.fillConvexPoly(np.zeros(mask.shape, np.uint8), corners, (1,)) > 0


def components(mask: np.ndarray, min_area: float = 1) -> Iterator[np.ndarray]:
    """The connected parts of at least `min_area` pixels, largest first."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=4)
    areas = stats[1:, cv2.CC_STAT_AREA]
    return (labels == int(index) + 1 for index in np.argsort(-areas, kind="stable") if areas[index] >= min_area)


def largest(mask: np.ndarray) -> np.ndarray:
    return next(components(mask), mask)


def bounds(mask: np.ndarray) -> tuple[int, int, int, int]:
    """The box `x0, y0, x1, y1` around a mask; `x1` and `y1` lie just outside it."""
    x, y, width, height = cv2.boundingRect(np.ascontiguousarray(mask).view(np.uint8))
    return x, y, x + width, y + height
