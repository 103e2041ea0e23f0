"""The expected values are those of pROC's and statsmodels' test suites, or follow from the definition."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from monai_breast.stats.calibration import fit_calibration
from monai_breast.stats.comparisons import cramers_v, delong, mcnemar, t_interval, wilcoxon
from monai_breast.stats.decisions import net_benefit

MARKERS = {
    "wfns": (0.823678861788618, 0.00146991470882363),
    "s100b": (0.731368563685637, 0.00266868245717244),
    "ndka": (0.611957994579946, 0.0031908105493913),
}


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("wfns", "s100b", (0.00119615567376754, 2.20898359144091, 0.0271757822291882)),
        ("wfns", "ndka", (-0.000532967856762438, 2.79777591868904, 0.00514557970691098)),
        ("ndka", "s100b", (-0.000756164938056579, -1.39077002573558, 0.164295175223054)),
        ("ndka", "ndka", (0.0031908105493913, 0, 1)),
    ],
)
def test_delong(first, second, expected, real_data):
    sheet = pd.read_csv(real_data / "stats/asah.csv")
    found = delong((sheet["outcome"] == "Poor").to_numpy(), sheet[first], sheet[second])
    assert (found.covariance[0, 1], found.z, found.p) == pytest.approx(expected, abs=1e-9)
    np.testing.assert_allclose(np.c_[found.aurocs, found.covariance.diagonal()], [MARKERS[first], MARKERS[second]])


def test_delong_needs_two_of_each_class():
    assert np.isnan(delong(np.array([0, 0, 1]), np.arange(3), -np.arange(3)).p)


@pytest.mark.parametrize(
    ("wins", "losses", "p"),
    [(121, 59, 4.4344492637555e-6), (70, 59, 0.378688), (80, 59, 0.089452), (10, 30, 0.002221), (10, 10, 1), (0, 0, 1)],
)
def test_mcnemar(wins, losses, p):
    first, second = np.repeat([[1, 1], [1, 0], [0, 1], [0, 0]], [101, wins, losses, 33], axis=0).T > 0
    assert mcnemar(first, second) == (wins, losses, pytest.approx(p, rel=3e-4))


def test_wilcoxon_over_five_folds_counts_sign_patterns():
    """Of the 32 patterns, 1 has no negative rank and 3 have a negative rank sum of at most 2."""
    base = np.full(5, 0.7)
    assert wilcoxon(base + np.array([1, 2, 3, 4, 5]) / 100, base) == pytest.approx(2 / 32)
    assert wilcoxon(base + np.array([1, -2, 3, 4, 5]) / 100, base) == pytest.approx(6 / 32)
    assert wilcoxon(base, base) == 1


def test_calibration_equals_logistic_regression_on_many_cases():
    random = np.random.default_rng(0)
    logits = random.normal(size=5000)
    label = (random.random(5000) < expit(2 * logits - 1)).astype(int)
    ours, theirs = fit_calibration(label, expit(logits)), LogisticRegression(C=1e6).fit(logits[:, None], label)
    assert (ours.slope, ours.intercept) == pytest.approx((theirs.coef_.item(), theirs.intercept_.item()), abs=0.01)


def test_calibration_is_never_certain_and_never_reverses():
    label, score = np.array([0, 0, 1, 1]), np.array([0, 0, 1, 1.0])
    assert fit_calibration(label, score)(1) == pytest.approx(3 / 4, abs=1e-3)
    assert fit_calibration(label, 1 - score).slope > 0


def test_cramers_v_equals_scipys_documented_value():
    table = np.array([[100, 150], [203, 322], [420, 700], [320, 210]])
    first, second = (np.repeat(index.ravel(), table.ravel()) for index in np.indices(table.shape))
    assert cramers_v(first, second)[0] == pytest.approx(0.18617813077483678)
    assert np.isnan(cramers_v(first, 0 * second)[0])


def test_the_t_interval_is_the_textbooks():
    half = 2.7764451 * np.std([1, 2, 3, 4, 5], ddof=1) / np.sqrt(5)
    assert t_interval(np.arange(1.0, 6)) == pytest.approx((3 - half, 3 + half))


def test_net_benefit_equals_that_of_dcurves():
    label = np.repeat([1, 1, 0, 0], [24, 81, 91, 554])
    history = np.repeat([1.0, 0, 1, 0], [24, 81, 91, 554])
    thresholds = np.array([0.1, 0.2])
    assert net_benefit(label, history, thresholds) == pytest.approx([0.018518518518518517, 0.0016666666666666635])
    assert net_benefit(label, np.ones(750), thresholds) == pytest.approx([0.04444444444444445, -0.075])
