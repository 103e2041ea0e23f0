"""The picture of one lesion in the preview."""

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np

from monai_breast.data.boxes import Box
from monai_breast.data.images.volume import Volume
from monai_breast.engines.lesions import PLANES
from monai_breast.reports.pictures import GREY, INK, ORANGE, blank, coloured, png, write
from monai_breast.transforms.lesion_crop import WHITE_ADC

_SIDE, _TITLE, _GAP, _FOOT = 210, 26, 4, 22
_HEIGHT = _TITLE + _SIDE + _GAP + _SIDE // 3 + _FOOT
_CONTEXT_MM = 55


def lesion_strip(placed: Mapping[str, Any], planes: Mapping[str, np.ndarray], facts: Mapping[str, Any]) -> bytes:
    """A PNG of each sequence's slice above the network's `planes` of it, and of the curve."""
    panels = [_sequence(name, placed[name], placed["box"], own) for name, own in planes.items()]
    return png(np.hstack(panels + ([_curve(facts)] if "curve" in facts else [])))


def _sequence(name: str, volume: Volume, box: Box, planes: np.ndarray) -> np.ndarray:
    panel = _titled(name.upper(), _SIDE + 12)
    panel[_TITLE : _TITLE + _SIDE, :_SIDE] = _slice(volume, box, WHITE_ADC * (name == "adc"))
    strip = np.hstack([cv2.resize(plane, (_SIDE // 3, _SIDE // 3)) for plane in planes])
    panel[_TITLE + _SIDE + _GAP : -_FOOT, :_SIDE] = (255 * strip[..., None]).round()
    for at, plane in enumerate(PLANES):
        write(panel, plane, _SIDE * (at + 0.5) / 3, _HEIGHT - 8)
    return panel


def _slice(volume: Volume, box: Box, white: float) -> np.ndarray:
    """The stored slice through the box's centre, as a viewer shows it."""
    centre, pixels = volume.indices(box.centre)[:2], volume.slice_through(box.centre)
    grey = (255 * pixels / max(white or np.percentile(pixels, 99.9), 1e-9)).clip(0, 255).astype(np.uint8)
    zoom = volume.spacing[:2] * _SIDE / (2 * max(_CONTEXT_MM, 0.75 * box.size.max()))
    to_picture = np.column_stack([np.diag(zoom), (_SIDE - 1) / 2 - zoom * centre])
    picture = coloured(cv2.warpAffine(grey, to_picture, (_SIDE, _SIDE)))
    low, high = (box.index_bounds(volume)[:, :2] * zoom + to_picture[:, 2]).round().astype(int).tolist()
    return cv2.rectangle(picture, low, high, ORANGE)


def _curve(facts: Mapping[str, Any]) -> np.ndarray:
    panel, left, right, bottom = _titled("Signal", _SIDE + 30), 44, _SIDE + 20, _HEIGHT - 2 * _FOOT
    top = max(*facts["curve"], *facts["box_curve"])
    across = np.linspace(left + 6, right, len(facts["curve"]))
    for name, title, colour, line in (("box_curve", "Whole box", GREY, 8), ("curve", "Hottest tenth", ORANGE, 24)):
        points = (
            np.column_stack([across, np.interp(facts[name], [0, top], [bottom, _TITLE + 8])]).round().astype(np.int32)
        )
        cv2.polylines(panel, [points], False, colour, 2, cv2.LINE_AA)
        write(panel, title, right - 45, bottom - line, colour=colour)
    cv2.circle(panel, points[facts["early_phase"]].tolist(), 5, ORANGE, -1, cv2.LINE_AA)
    cv2.polylines(panel, [np.array([[left, _TITLE], [left, bottom], [right + 6, bottom]], np.int32)], False, INK)
    for value, height in ((0, bottom), (top, _TITLE + 8)):
        write(panel, f"{value:.4g}" if top < 100 else f"{value:.0f}", left / 2, height + 4)
    for at in range(0, len(across), -(-len(across) // 8)):
        write(panel, str(at + 1), across[at], bottom + 16)
    write(panel, "Phase; the dot is early", (left + right) / 2, _HEIGHT - 8)
    return panel


def _titled(title: str, width: int) -> np.ndarray:
    panel = blank(_HEIGHT, width)
    write(panel, title, width / 2, 19, 0.6)
    return panel
