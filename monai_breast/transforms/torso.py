"""Finding the torso on an axial CT slice, at any display window. The constants are our own."""

from dataclasses import dataclass

import cv2
import numpy as np

from monai_breast.errors import InputError
from monai_breast.transforms.clutter import find_arms, find_objects
from monai_breast.transforms.morphology import bounds, closed, components, dilated, filled, hull, largest, opened

SOFT_TISSUE_WINDOW = (400.0, 40.0)  # width and level, in Hounsfield units
_WORKING_SIZE = 256
_ABOVE_BLACK = 12  # fat is about 38 in the soft-tissue window
_DENSE = 150  # just above muscle there
_LUNG_WINDOW_OTSU = 95  # Otsu's threshold is over 100 in lung windows, and under 90 in others


@dataclass(frozen=True)
class Torso:
    """A slice reduced to at most 256 pixels a side.

    Attributes:
        grey: The smoothed picture.
        mask: The trunk with its lungs and breasts, without table, covers or arms.
        lungs: The air inside it.
        clutter: Arms, covers and table.
    """

    grey: np.ndarray
    mask: np.ndarray
    lungs: np.ndarray
    clutter: np.ndarray

    def without_clutter(self, picture: np.ndarray) -> np.ndarray:
        """The same slice at any size and window, with its clutter turned to air."""
        if not self.clutter.any():
            return picture
        clutter = dilated(self.clutter, 2) & ~self.mask
        air = np.median(cv2.resize(picture, clutter.shape[::-1])[~self.mask])
        return np.where(cv2.resize(clutter.view(np.uint8), picture.shape[::-1]) > 0, np.uint8(air), picture)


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
    arms = find_arms(
        mask, lungs, bone=small >= max(np.percentile(small[mask], 97), np.median(small[mask & tissue]) + 15)
    )
    mask = largest(mask & ~arms)
    return Torso(small, mask, lungs & mask, arms | find_objects(tissue & ~dilated(mask, 1), dense=small > _DENSE))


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
