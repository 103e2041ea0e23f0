"""Gwet's AC1: agreement beyond chance, which stays meaningful when one category is very common."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats


def rating_counts(ratings: pd.DataFrame, categories: Sequence[object]) -> np.ndarray:
    """From one row a subject and one column a rater to shape (subjects, categories). Anything else is missing."""
    return np.column_stack([(ratings == category).sum(axis=1) for category in categories])


def gwet_ac1(counts: np.ndarray) -> dict[str, float]:
    """`value`, its standard `error`, and `low` and `high` of its 95% t interval; NaN without two subjects rated twice.

    Args:
        counts: How many raters put each subject in each category. Unused categories count, so give them all.
    """
    counts = counts[counts.sum(axis=1) > 0]
    (subjects, categories), raters = counts.shape, counts.sum(axis=1)
    if (paired := raters > 1).sum() < 2:
        return dict.fromkeys(("value", "error", "low", "high"), np.nan)
    agreement = (counts * (counts - 1)).sum(axis=1) / np.maximum(raters * (raters - 1), 1)
    shares = counts / raters[:, None]
    own_chance = shares @ (1 - shares.mean(axis=0)) / (categories - 1)
    chance = own_chance.mean()
    own = paired / paired.mean() * (agreement - chance) / (1 - chance)
    value = own.mean()
    error = stats.sem(own - 2 * (1 - value) * (own_chance - chance) / (1 - chance))
    half = stats.t.ppf(0.975, subjects - 1) * error
    return {
        "value": float(value),
        "error": float(error),
        "low": float(value - half),
        "high": float(min(value + half, 1)),
    }
