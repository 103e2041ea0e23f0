"""Platt scaling: a logistic curve from a model's score to a probability."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logit

_LEAST_SLOPE = 0.01  # a model at chance gets a flat curve, never one that reverses its order


@dataclass(frozen=True)
class Calibration:
    """`probability = expit(slope * logit(score) + intercept)`, at the `prevalence` of the cases it was fitted on."""

    slope: float
    intercept: float
    prevalence: float

    def __call__(self, score: float) -> float:
        return float(expit(self.slope * _logit(score) + self.intercept))


def fit_calibration(label: np.ndarray, score: np.ndarray) -> Calibration:
    return fit_logit_calibration(label, _logit(score))


def fit_logit_calibration(label: np.ndarray, logits: np.ndarray) -> Calibration:
    """Fit with Platt's softened labels, which keep the slope finite if the classes separate perfectly."""
    positives, negatives = label.sum(), len(label) - label.sum()
    target = np.where(label == 1, (positives + 1) / (positives + 2), 1 / (negatives + 2))

    def loss(line: np.ndarray) -> float:
        fitted = line[0] * logits + line[1]
        return -float((target * log_expit(fitted) + (1 - target) * log_expit(-fitted)).sum())

    slope, intercept = minimize(loss, [1.0, 0.0], bounds=[(_LEAST_SLOPE, None), (None, None)]).x
    return Calibration(float(slope), float(intercept), float(label.mean()))


def _logit(score: np.ndarray | float) -> np.ndarray:
    return logit(np.clip(score, 1e-7, 1 - 1e-7))
