"""Columns of a user's sheet as numbers or categories, and the usual tests of whether they differ by label."""

import pandas as pd
from scipy import stats

MAX_CATEGORIES = 12
_MISSING = ("", "na", "n/a", "nan", "-", "_", "nc", "np")
_MOST_CODES = 6  # so few distinct numbers are codes, such as a density from 1 to 4


def known_values(text: pd.Series) -> pd.Series:
    """Missing values as NaN, and each category in the first of its spellings."""
    text = text.astype(str).str.strip()
    return text.groupby(text.str.casefold()).transform("first").mask(text.str.casefold().isin(_MISSING))


def as_numbers(text: pd.Series) -> pd.Series | None:
    """None unless it is a measurement. A word among numbers, such as "unknown", counts as missing."""
    known = known_values(text)
    numbers = pd.to_numeric(known.str.replace(",", "."), errors="coerce")
    return numbers if numbers.nunique() > _MOST_CODES and numbers.count() > 0.7 * known.count() else None


def compare_numbers(first: pd.Series, second: pd.Series) -> tuple[str, float]:
    """The statistic and p of Welch's t test if Shapiro-Wilk finds both normal, and else of the Mann-Whitney test."""
    if min(len(first), len(second)) < 3:
        return "", float("nan")
    if all(one.nunique() > 1 and stats.shapiro(one[:5000]).pvalue > 0.05 for one in (first, second)):
        test = stats.ttest_ind(first, second, equal_var=False)
        return f"t = {abs(test.statistic):.2f}", float(test.pvalue)
    test = stats.mannwhitneyu(first, second)
    return f"U = {test.statistic:.0f}", float(test.pvalue)


def compare_counts(table: pd.DataFrame) -> tuple[str, float]:
    """Chi-square, with Yates' correction for 2 x 2; or Fisher's test if an expected count is under 5."""
    if min(table.shape) < 2:
        return "", float("nan")
    test = stats.chi2_contingency(table)
    if test.expected_freq.min() >= 5:
        return f"\N{GREEK SMALL LETTER CHI}² = {test.statistic:.2f}", float(test.pvalue)
    sampled = None if table.shape == (2, 2) else stats.MonteCarloMethod(9999, rng=0)
    return "Fisher", float(stats.fisher_exact(table, method=sampled).pvalue)
