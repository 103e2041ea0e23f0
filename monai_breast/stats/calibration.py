"""Platt scaling: a logistic curve from a model's score to a probability."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logit
from sklearn.linear_model import LogisticRegression

LEAST_SCORE = 1e-7
_LEAST_SLOPE = 0.01  # a model at chance gets a flat curve, never one that reverses its order


@dataclass(frozen=True)
class Calibration:
    """`probability = expit(slope * logit(score) + intercept)`, at the `prevalence` of the cases it was fitted on."""

    slope: float
    intercept: float
    prevalence: float

    def __call__(self, score: float) -> float:
        return float(expit(self.slope * score_logit(score) + self.intercept))


def fit_calibration(label: np.ndarray, score: np.ndarray) -> Calibration:
    return fit_logit_calibration(label, score_logit(score))


def fit_logit_calibration(label: np.ndarray, logits: np.ndarray) -> Calibration:
    """Fit with Platt's softened labels, which keep the slope finite if the classes separate perfectly."""
    positives, negatives = label.sum(), len(label) - label.sum()
    target = np.where(label == 1, (positives + 1) / (positives + 2), 1 / (negatives + 2))

    def loss(line: np.ndarray) -> float:
        fitted = line[0] * logits + line[1]
        return -float((target * log_expit(fitted) + (1 - target) * log_expit(-fitted)).sum())

    slope, intercept = minimize(loss, [1.0, 0.0], bounds=[(_LEAST_SLOPE, None), (None, None)]).x
    return Calibration(float(slope), float(intercept), float(label.mean()))


def calibration_slope(cases: pd.DataFrame) -> dict[str, float]:
    """Of the logistic regression of `label` on the logit of `probability`, with a 95% interval robust to `patient_id`.

    It is NaN if a threshold separates the classes, since no slope is then too steep.
    """
    label, logits = cases["label"].to_numpy(), score_logit(cases["probability"].to_numpy())
    sides = [logits[label == side] for side in (0, 1)]
    if not all(map(len, sides)) or sides[0].max() <= sides[1].min() or sides[1].max() <= sides[0].min():
        return dict.fromkeys(("value", "low", "high"), np.nan)
    fit = LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-8).fit(logits[:, None], label)
    design, fitted = np.column_stack([logits, np.ones(len(label))]), fit.predict_proba(logits[:, None])[:, 1]
    bread = np.linalg.pinv(design.T * (fitted * (1 - fitted)) @ design)
    scores = pd.DataFrame(design * (label - fitted)[:, None]).groupby(cases["patient_id"].to_numpy()).sum().to_numpy()
    slope, half = fit.coef_.item(), 1.96 * np.linalg.norm(scores @ bread[0])
    return {"value": slope, "low": slope - half, "high": slope + half}


def score_logit(score: np.ndarray | float) -> np.ndarray:
    return logit(np.clip(score, LEAST_SCORE, 1 - LEAST_SCORE))
