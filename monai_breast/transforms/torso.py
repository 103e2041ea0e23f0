"""Finding the torso on an axial CT slice, at any display window. The constants are our own."""

import math
from dataclasses import dataclass
from itertools import combinations, islice

import cv2
import numpy as np

from monai_breast.errors import InputError
from monai_breast.transforms.morphology import bounds, closed, components, dilated, filled, hull, largest, opened

SOFT_TISSUE_WINDOW = (400.0, 40.0)  # width and level, in Hounsfield units
_WORKING_SIZE = 256
_ABOVE_BLACK = 12  # fat is about 38 in the soft-tissue window
_DENSE = 150  # just above muscle there
_LUNG_WINDOW_OTSU = 95  # Otsu's threshold is over 100 in lung windows, and under 90 in others
_MAX_NOTCHES = 8


@dataclass(frozen=True)
class Torso:
    """A slice reduced to at most 256 pixels a side.

    Attributes:
        grey: The smoothed picture.
        mask: The trunk with its lungs and breasts, without table, covers or arms.
        lungs: The air inside it.
        arms: Limbs that touch the trunk.
    """

    grey: np.ndarray
    mask: np.ndarray
    lungs: np.ndarray
    arms: np.ndarray


def apply_window(hounsfield: np.ndarray, window: tuple[float, float]) -> np.ndarray:
    """8-bit grey levels, from a width and a level."""
    width, level = window
    return np.clip((hounsfield - np.float32(level - width / 2)) / width * 255, 0, 255).astype(np.uint8)


def find_torso(grey: np.ndarray) -> Torso:
    """Outline the torso in an 8-bit picture.

    Raises:
        InputError: If the picture holds nothing like one.
    """
    scale = min(1.0, _WORKING_SIZE / max(grey.shape))
    size = [max(1, round(length * scale)) for length in grey.shape[::-1]]
    reduced = cv2.resize(grey, size, interpolation=cv2.INTER_AREA)
    small = cv2.medianBlur(reduced, 3)
    threshold = _air_threshold(small)
    tissue = small > threshold
    # Tables and covers are thin. They go before holes are filled, or the air that they enclose would be filled too.
    solid = opened(tissue, 1)
    trunk = largest(opened(_with_lungs(solid), 3))
    # Thin skin and chest wall fell to that opening as well; within the trunk's hull they come back.
    solid |= tissue & hull(trunk)
    if threshold < _LUNG_WINDOW_OTSU:
        faint = (reduced > threshold - _ABOVE_BLACK + 3) & ~dilated(reduced > _DENSE, 2)
        solid |= _porous_tissue(faint & ~dilated(trunk, 1), trunk)
    mask = largest(opened(_with_lungs(solid), 3))
    if not 0.02 < mask.mean() < 0.995 or np.ptp(small) < 32:
        raise InputError("no torso was found. Give an axial chest CT slice, in Hounsfield units or a display window.")
    lungs = opened(mask & ~tissue, 1)
    arms = _find_arms(
        mask, lungs, bone=small >= max(np.percentile(small[mask], 97), np.median(small[mask & tissue]) + 15)
    )
    return Torso(small, largest(mask & ~arms), lungs & ~arms, arms)


def _air_threshold(grey: np.ndarray) -> float:
    """Otsu's threshold parts air from tissue in a lung window, but fat from muscle in a narrow one."""
    otsu, bright = cv2.threshold(grey, 0, 1, cv2.THRESH_OTSU)
    inside = grey[hull(opened(bright > 0, 2))]
    lungs_are_black = inside.size > 0 and np.mean(inside <= int(grey.min()) + 3) > 0.01
    if (lungs_are_black or otsu < _LUNG_WINDOW_OTSU) and not bright.all():
        return float(np.percentile(grey[bright == 0], 10)) + _ABOVE_BLACK
    return otsu


def _with_lungs(solid: np.ndarray) -> np.ndarray:
    """Fill holes, and lungs that a small field of view has cut open at the picture's sides."""
    mask = filled(solid)
    if not mask[:, [0, -1]].any():
        return mask
    for air in components(~mask, min_area=0.03 * mask.size):
        x0, y0, x1, y1 = bounds(air)
        # Unlike the air between back and table, a lung is deep, compact and mostly bounded by tissue.
        deep = y0 > 0 and y1 < len(mask) and y1 - y0 > max(0.3 * len(mask), 0.6 * (x1 - x0))
        walled = air[:, [0, -1]].sum() < 0.4 * (dilated(air, 1) & ~air).sum()
        if deep and walled:
            mask |= air
    return filled(mask)


def _porous_tissue(fragments: np.ndarray, trunk: np.ndarray) -> np.ndarray:
    """Fat that a narrow window or air under the skin has broken into fragments."""
    found = np.zeros_like(trunk)
    for part in components(opened(closed(fragments, 5), 4), min_area=0.01 * trunk.size):
        if 0.2 < fragments[part].mean() < 0.9 and (dilated(part, 4) & trunk).any():
            found |= dilated(part, 6) & closed(part | trunk, 6)
    return found


def _find_arms(mask: np.ndarray, lungs: np.ndarray, bone: np.ndarray) -> np.ndarray:
    """Parts that lie beyond two notches of the outline.

    So does a breast. An arm either hangs by a very thin neck, or sits at an end of the long axis around a bone.
    """
    x0, y0, x1, y1 = bounds(mask)
    long_axis, depth = int(y1 - y0 > x1 - x0), min(x1 - x0, y1 - y0)
    arms = np.zeros_like(mask)
    for start, end in sorted(combinations(_notches(mask), 2), key=lambda pair: math.dist(*pair)):
        if math.dist(start, end) > 0.6 * depth:
            break
        neck = np.abs(np.subtract(end, start))
        cut = cv2.line(np.zeros(mask.shape, np.uint8), start, end, (1,), 2) > 0
        for part in islice(components(mask & ~cut, min_area=0.01 * mask.sum()), 1, None):
            if part.sum() > 0.2 * mask.sum() or lungs[part].mean() > 0.15 or arms[part].any():
                continue
            at_an_end = neck[long_axis] < 0.5 * neck[1 - long_axis]
            has_bone = bone[part & ~dilated(cut, 4)].sum() > 0.02 * part.sum()
            if part.sum() > 4 * (neck**2).sum() or (at_an_end and has_bone):
                arms |= part
    return arms


def _notches(mask: np.ndarray) -> list[tuple[int, int]]:
    """The innermost point (x, y) of each bay between a mask and its convex hull."""
    whole = hull(mask)
    inland = cv2.distanceTransform(whole.view(np.uint8), cv2.DIST_L2, 3)
    bays = islice(components(whole & ~mask, min_area=12), _MAX_NOTCHES)
    peaks = (cv2.minMaxLoc(inland, bay.view(np.uint8)) for bay in bays)
    return [(x, y) for _, distance, _, (x, y) in peaks if distance >= 4]
