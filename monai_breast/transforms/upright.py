"""Turning an axial slice so that the front of the chest is at the top."""

from dataclasses import dataclass

import cv2
import numpy as np

from monai_breast.data.layouts import ANTERIOR_EDGES
from monai_breast.transforms.morphology import bounds, dilated
from monai_breast.transforms.torso import Torso

Box = tuple[int, int, int, int]
# Our own. Most slices are supine, so it takes clear evidence to turn one.
_SIDEWAYS_RATIO = 1.15
_PRONE_EVIDENCE = 0.12


@dataclass(frozen=True)
class Upright:
    """The turn that puts anterior at the top.

    Attributes:
        quarter_turns: Anticlockwise.
        mirrored: Whether a left-right flip follows, to put the patient's left on the right of the picture.
        source: `header`, `manifest`, `anatomy` or `assumed`. Only a header tells left from right.
    """

    quarter_turns: int = 0
    mirrored: bool = False
    source: str = "assumed"

    @classmethod
    def from_header(cls, column_step: np.ndarray, row_step: np.ndarray) -> "Upright":
        """From the LPS directions of the next column and the next row."""
        # After each further quarter turn, these are the directions of "right" and "down".
        frames = [
            (column_step, row_step),
            (row_step, -column_step),
            (-column_step, -row_step),
            (-row_step, column_step),
        ]
        turns = max(range(4), key=lambda turns: frames[turns][1][1] / np.linalg.norm(frames[turns][1]))
        return cls(turns, bool(frames[turns][0][0] < 0), "header")

    @classmethod
    def from_edge(cls, anterior: str) -> "Upright":
        return cls(ANTERIOR_EDGES.index(anterior), source="manifest")

    @classmethod
    def from_anatomy(cls, torso: Torso) -> "Upright":
        """A chest is wider than it is deep, and the spine lies at its back."""
        x0, y0, x1, y1 = bounds(torso.mask)
        if y1 - y0 > _SIDEWAYS_RATIO * (x1 - x0):
            turns = 1 if _spine_evidence(torso, 1) > 0 else 3
        else:
            turns = 2 if _spine_evidence(torso, 2) > _PRONE_EVIDENCE else 0
        return cls(turns, source="anatomy")

    @property
    def anterior(self) -> str:
        """The edge of the stored picture that the chest faces."""
        return ANTERIOR_EDGES[self.quarter_turns]

    def apply(self, picture: np.ndarray) -> np.ndarray:
        turned = np.rot90(picture, self.quarter_turns)
        return np.ascontiguousarray(turned[:, ::-1] if self.mirrored else turned)

    def stored_box(self, box: Box, upright_shape: tuple[int, ...]) -> Box:
        """Where a box of the upright picture lies in the stored one."""
        x0, y0, x1, y1 = box
        height, width = upright_shape
        if self.mirrored:
            x0, x1 = width - x1, width - x0
        for _ in range(self.quarter_turns):
            x0, y0, x1, y1, height, width = height - y1, x0, height - y0, x1, width, height
        return x0, y0, x1, y1


def _spine_evidence(torso: Torso, quarter_turns: int) -> float:
    """How much more like a vertebra the lower midline is than the upper after a turn, from -1 to 1.

    Bone is bright, but so is a heart full of contrast. Only bone is also rough.
    """
    grey, mask, lungs = map(Upright(quarter_turns).apply, (torso.grey.astype(np.float32), torso.mask, torso.lungs))
    tissue = mask & ~lungs
    x0, y0, x1, y1 = bounds(mask)
    muscle, bone = np.percentile(grey[tissue], [60, 97])
    level = np.clip((grey - muscle) / max(bone - muscle, 1), 0, 1.2)
    rough = np.abs(level - cv2.GaussianBlur(level, (0, 0), max(1, (y1 - y0) / 60))) * ~dilated(~tissue, 3)
    vertebral = np.minimum(level, 1) ** 2 * tissue + 12 * rough

    half_width, middle = max(2, round(0.04 * (x1 - x0))), round(np.nonzero(mask)[1].mean())
    lower, upper = [0.0], [0.0]
    for centre in (middle - half_width // 2, middle, middle + half_width // 2):
        strip = slice(max(0, centre - half_width), centre + half_width + 1)
        profile = vertebral[mask[:, strip].mean(axis=1) > 0.5, strip].mean(axis=1)
        if len(profile) >= 10:
            band = slice(round(0.12 * len(profile)), round(0.4 * len(profile)))
            upper.append(profile[band].mean())
            lower.append(profile[::-1][band].mean())
    return float((max(lower) - max(upper)) / max(max(lower) + max(upper), 1e-6))
