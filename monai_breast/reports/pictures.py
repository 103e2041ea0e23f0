"""Pictures that are made for each case, as 8-bit BGR arrays. Matplotlib is too slow for thousands."""

from collections.abc import Sequence

import cv2
import numpy as np

Colour = tuple[int, int, int]
ORANGE, BLUE, RED, GREY, INK = (0, 159, 230), (233, 180, 86), (34, 34, 178), (105, 105, 105), (48, 36, 28)
_TITLE_HEIGHT, _GAP = 26, 4
_MOST_OPACITY = 0.55


def png(pixels: np.ndarray) -> bytes:
    return cv2.imencode(".png", pixels)[1].tobytes()


def jpeg(pixels: np.ndarray) -> bytes:
    return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 88])[1].tobytes()


def coloured(grey: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)


def blank(height: int, width: int) -> np.ndarray:
    return np.full((height, width, 3), 255, np.uint8)


def write(panel: np.ndarray, text: str, middle: float, base: float, size: float = 0.45, colour: Colour = INK) -> None:
    (width, _), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, size, 1)
    place = round(middle - width / 2), round(base)
    cv2.putText(panel, text, place, cv2.FONT_HERSHEY_SIMPLEX, size, colour, 1, cv2.LINE_AA)


def side_by_side(panels: Sequence[np.ndarray], titles: Sequence[str] = ()) -> np.ndarray:
    """Panels of one height, each with a white gap above it and to its left."""
    top = _TITLE_HEIGHT if titles else _GAP
    framed = [cv2.copyMakeBorder(one, top, 0, _GAP, 0, cv2.BORDER_CONSTANT, value=(255, 255, 255)) for one in panels]
    for panel, title in zip(framed, titles, strict=False):
        write(panel, title, (panel.shape[1] + _GAP) / 2, top - 7, 0.55)
    return np.hstack(framed)


def heated(grey: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """An 8-bit picture under a map of any size, which runs from clear (0) through red to yellow (1)."""
    heat = cv2.resize(heat, grey.shape[::-1])
    colours = cv2.applyColorMap(cv2.convertScaleAbs(heat, alpha=255), cv2.COLORMAP_AUTUMN)
    return cv2.blendLinear(colours, coloured(grey), _MOST_OPACITY * heat, 1 - _MOST_OPACITY * heat)
