"""Paired tests of two models on the same cases. Each assumes that its observations are independent."""

from dataclasses import dataclass

import numpy as np
from scipy import stats


@dataclass(frozen=True)
class DeLong:
    """Both AUROCs, their 2 x 2 covariance, and the two-sided test of the first minus the second."""

    aurocs: np.ndarray
    covariance: np.ndarray
    z: float
    p: float


def delong(label: np.ndarray, first: np.ndarray, second: np.ndarray) -> DeLong:
    """DeLong's test, with ties counting one half. It is NaN with fewer than two cases of a class."""
    scores = np.array([first, second], dtype=float)
    positives, negatives = scores[:, label == 1], scores[:, label == 0]
    m, n = positives.shape[1], negatives.shape[1]
    if min(m, n) < 2:
        return DeLong(np.full(2, np.nan), np.full((2, 2), np.nan), np.nan, np.nan)
    # A case's rank among all, less its rank in its own class, counts the other class's cases below it.
    ranks = stats.rankdata(np.hstack([positives, negatives]), axis=1)
    of_positives = (ranks[:, :m] - stats.rankdata(positives, axis=1)) / n
    of_negatives = (ranks[:, m:] - stats.rankdata(negatives, axis=1)) / m
    aurocs, covariance = of_positives.mean(axis=1), np.cov(of_positives) / m + np.cov(of_negatives) / n
    difference, variance = aurocs[0] - aurocs[1], covariance.trace() - 2 * covariance[0, 1]
    z = difference / np.sqrt(variance) if variance > 1e-15 else 0.0 if abs(difference) < 1e-12 else np.nan
    return DeLong(aurocs, covariance, float(z), float(2 * stats.norm.sf(abs(z))))


def mcnemar(first_right: np.ndarray, second_right: np.ndarray) -> tuple[int, int, float]:
    """How many cases only the first got right, how many only the second, and the exact two-sided p."""
    wins, losses = int((first_right & ~second_right).sum()), int((second_right & ~first_right).sum())
    return wins, losses, float(stats.binomtest(wins, wins + losses).pvalue) if wins + losses else 1.0


def wilcoxon(first: np.ndarray, second: np.ndarray) -> float:
    """The two-sided p of the signed-rank test over folds. With n folds it is never under 2 / 2^n."""
    differences = np.round(first - second, 12)  # so that equal differences tie
    if not np.isfinite(differences).all():
        return np.nan
    return float(stats.wilcoxon(differences).pvalue) if differences.any() else 1.0


def cramers_v(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """Between two ratings of the same cases, with the p of the chi-square test. Neither has a continuity correction."""
    table = stats.contingency.crosstab(first, second).count
    if min(table.shape) < 2:
        return np.nan, np.nan
    return float(stats.contingency.association(table)), float(stats.chi2_contingency(table, correction=False).pvalue)


def t_interval(values: np.ndarray) -> tuple[float, float]:
    """The 95% interval of a mean, by Student's t."""
    half = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values) if len(values) > 1 else np.nan
    return float(values.mean() - half), float(values.mean() + half)
