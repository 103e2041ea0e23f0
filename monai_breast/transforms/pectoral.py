"""The pectoral muscle: a bright corner behind a gently curved edge, from the top of the picture to the chest wall.

The tissue's bounding box is stretched to one size, so a single family of curves serves every picture.
"""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from monai_breast.transforms.grey import resized
from monai_breast.transforms.morphology import bounds, opened

_HEIGHT, _WIDTH, _SAMPLES = 256, 128, 32
_CLEAR_EDGE = 0.6  # grey levels a pixel


@dataclass(frozen=True)
class Muscle:
    """The likeliest muscle, and how much of its edge is visible: about 0 for none of it, 1 for all."""

    mask: np.ndarray
    support: float


@dataclass(frozen=True)
class _Curves:
    """Points and unit normals towards the corner, of shape (curves, samples, 2) as x and y; and lengths."""

    points: np.ndarray
    normals: np.ndarray
    lengths: np.ndarray


@cache
def _curves() -> _Curves:
    grid = np.meshgrid(np.arange(12, 0.85 * _WIDTH, 2.5), np.arange(40, _HEIGHT, 6.0), np.arange(-0.06, 0.13, 0.03))
    top, wall, bulge = (values.ravel() for values in grid)
    plausible = (top / wall > 0.1) & (top / wall < 1.2)
    top, wall, bulge = (values[plausible, None] for values in (top, wall, bulge))
    along = np.linspace(0, 1, _SAMPLES)
    out = 4 * along * (1 - along) * bulge
    points = np.stack([top * (1 - along) + out * wall, wall * along + out * top], axis=-1).astype(np.float32)
    points = points[points[:, :-1, 0].min(axis=1) > 0]
    steps = np.gradient(points, axis=1)
    sizes = np.linalg.norm(steps, axis=-1, keepdims=True)
    return _Curves(points, steps[..., ::-1] * np.array([-1, 1], np.float32) / sizes, sizes.sum(axis=(1, 2)))


def find_muscle(grey: np.ndarray, tissue: np.ndarray) -> Muscle:
    """Search a picture from 0 to 255 whose chest wall is on the left."""
    x0, y0, x1, y1 = bounds(tissue)
    box = np.s_[y0:y1, x0:x1]
    inside = resized(tissue[box].astype(np.float32), _HEIGHT, _WIDTH) > 0.5
    curves = _curves()
    seen = cv2.remap(_edges(resized(grey[box], _HEIGHT, _WIDTH), inside), curves.points, None, cv2.INTER_LINEAR)
    across = seen[..., 0] * curves.normals[..., 0] + seen[..., 1] * curves.normals[..., 1]
    along = np.abs(seen[..., 0] * curves.normals[..., 1] - seen[..., 1] * curves.normals[..., 0])
    # An edge counts where it runs with the curve. The lower end often lies behind glands, so it counts less.
    evidence = np.maximum(across - along, -0.3)
    weights = np.linspace(1.4, 0.6, _SAMPLES, dtype=np.float32) / _SAMPLES
    support = evidence @ weights
    # Of two edges, the longer is the muscle's: the shorter is the pectoralis minor or a skin fold.
    best = int(np.argmax(support * np.sqrt(curves.lengths)))
    corners = (np.vstack([curves.points[best], [0, 0]]) + 0.5) * [(x1 - x0) / _WIDTH, (y1 - y0) / _HEIGHT] - 0.5
    corners[0, 1] = corners[-2, 0] = corners[-1] = -1
    polygon = np.round((corners + np.array([x0, y0])) * 16).astype(np.int32)
    mask = cv2.fillPoly(np.zeros(tissue.shape, np.uint8), [polygon], (1,), shift=4) > 0
    return Muscle(mask & tissue, float(support[best]))


def _edges(grey: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Gradients without the slow changes of thickness, saturated so that a long faint edge beats a short bright one."""
    weight = opened(inside, 1).astype(np.float32)

    def blurred(sigma: float) -> np.ndarray:  # of tissue alone, so the skin line makes no edge
        return cv2.GaussianBlur(grey * weight, (0, 0), sigma) / (cv2.GaussianBlur(weight, (0, 0), sigma) + 1e-3)

    gradient = np.stack(np.gradient(blurred(2) - blurred(10))[::-1], axis=-1) * weight[..., None]
    gradient[:3] = gradient[:, :4] = 0  # where a film's own edges are
    return gradient / np.sqrt((gradient**2).sum(axis=-1, keepdims=True) + _CLEAR_EDGE**2)
