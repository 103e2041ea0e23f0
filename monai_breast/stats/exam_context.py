"""Reading a mammogram beside its breast's other view, and beside the other breast."""

from collections.abc import Container, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from monai_breast.stats.calibration import score_logit

ONE_BREAST = "probability_one_breast"


def threshold_source(readout: str, readouts: Container[str]) -> str:
    """The read-out to choose its threshold on. Raised scores would raise it, and so hide cancer in both breasts."""
    return ONE_BREAST if readout == "probability" and ONE_BREAST in readouts else readout


@dataclass(frozen=True)
class ExamContext:
    """A breast's logit is the mean of its views. It rises where the other breast is quiet, and never falls.

    So a cancer in one breast cannot hide one in the other, and an image that is alone keeps its own score.

    Args:
        other_breast: The rise, for each unit by which the other breast's logit is under that of `quiet`.
        quiet: A score.
    """

    other_breast: float = 0.5
    quiet: float = 0.2

    def __call__(self, scores: np.ndarray, sides: Mapping[int, str]) -> np.ndarray:
        """From the scores of one exam's images, in the order of `sides`. A second axis may be for members."""
        if len(sides) == 1:
            return scores
        logits, side = score_logit(scores.astype(float)), np.array(list(sides.values()))
        for breast, own in [(logits[side == one].mean(axis=0), side == one) for one in set(side)]:
            logits[own] = breast
        if len(set(side)) == 1:
            return expit(logits)
        opposite = logits[[np.flatnonzero(side != one)[0] for one in side]]
        return expit(logits + self.other_breast * np.maximum(score_logit(self.quiet) - opposite, 0))
