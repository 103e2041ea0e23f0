"""Telling arms, covers and table from the breasts, on a reduced slice. In doubt a part stays: it may hold a cancer."""

import math
from collections.abc import Iterator
from itertools import combinations, islice

import cv2
import numpy as np

from monai_breast.transforms.morphology import bounds, components, dilated, hull

Point = tuple[int, int]
_MAX_NOTCHES = 8


def find_objects(outside: np.ndarray, dense: np.ndarray) -> np.ndarray:
    """Dense things apart from the torso that are long, or large and cut by the picture's edge."""
    objects = np.zeros_like(outside)
    for part in components(outside, min_area=0.002 * outside.size):
        x0, y0, x1, y1 = bounds(part)
        long = max(x1 - x0, y1 - y0) > 0.25 * max(part.shape)
        if dense[part].mean() > 0.3 and (long or (_touches_edge(part) and part.mean() > 0.01)):
            objects |= part
    return objects


def find_arms(mask: np.ndarray, lungs: np.ndarray, bone: np.ndarray) -> np.ndarray:
    """Parts of the body that lie beyond notches of its outline.

    So does a breast. An arm either hangs by a very thin neck, or sits at an end of the long axis around a bone.
    """
    x0, y0, x1, y1 = bounds(mask)
    long_axis, depth, area = int(y1 - y0 > x1 - x0), min(x1 - x0, y1 - y0), mask.sum()
    notches = _notches(mask)
    necks = [(*pair, False) for pair in sorted(combinations(notches, 2), key=lambda pair: math.dist(*pair))]
    if long_axis == 0 and _touches_edge(mask):  # the second notch may be out of view
        necks += [(notch, end, True) for notch in notches for end in _across(mask, notch)]
    arms = np.zeros_like(mask)
    for start, end, at_edge_only in necks:
        if math.dist(start, end) > 0.6 * depth:
            continue
        neck = np.abs(np.subtract(end, start))
        cut = cv2.line(np.zeros(mask.shape, np.uint8), start, end, (1,), 2) > 0
        for part in islice(components(mask & ~cut, min_area=0.01 * area), 1, None):
            if part.sum() > 0.2 * area or lungs[part].mean() > 0.15 or arms[part].any():
                continue
            at_an_end = neck[long_axis] < 0.5 * neck[1 - long_axis] and (_touches_edge(part) or not at_edge_only)
            has_bone = bone[part & ~dilated(cut, 4)].sum() > 0.02 * part.sum()
            if part.sum() > 4 * (neck**2).sum() or (at_an_end and has_bone):
                arms |= part
    return arms


def _notches(mask: np.ndarray) -> list[Point]:
    """The innermost point (x, y) of each bay between a mask and its convex hull."""
    whole = hull(mask)
    inland = cv2.distanceTransform(whole.view(np.uint8), cv2.DIST_L2, 3)
    bays = islice(components(whole & ~mask, min_area=12), _MAX_NOTCHES)
    peaks = (cv2.minMaxLoc(inland, bay.view(np.uint8)) for bay in bays)
    return [(x, y) for _, distance, _, (x, y) in peaks if distance >= 4]


def _across(mask: np.ndarray, notch: Point) -> Iterator[Point]:
    """Where a notch's column leaves the mask again, above it and below it."""
    x, y = notch
    air = np.flatnonzero(~mask[:, x])
    yield from ((x, int(row)) for row in (*air[air < y - 3][-1:], *air[air > y + 3][:1]) if abs(row - y) > 10)


def _touches_edge(mask: np.ndarray) -> bool:
    return bool(mask[[0, -1]].any() or mask[:, [0, -1]].any())
