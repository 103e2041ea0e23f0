import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from monai_breast.stats.bootstrap import bootstrap, point_metrics
from monai_breast.stats.metrics import balanced_threshold, weighted_metrics


def scored(seed, size=60):
    random = np.random.default_rng(seed)
    label = np.arange(size) % 2
    return label, (random.normal(label) / 6 + 0.4).round(1)  # with ties


@given(st.integers(0, 1000))
def test_weighted_metrics_equal_scikit_learn_on_repeated_cases(seed):
    label, probability = scored(seed)
    weights = np.random.default_rng(seed).integers(0, 4, len(label))
    ours = weighted_metrics(label, probability, probability >= 0.5, weights[None])
    label, probability = label.repeat(weights), probability.repeat(weights)
    call, (false, true, _) = probability >= 0.5, metrics.roc_curve(label, probability, drop_intermediate=False)
    assert {name: values[0] for name, values in ours.items()} == pytest.approx(
        {
            "auroc": metrics.roc_auc_score(label, probability),
            "auprc": metrics.average_precision_score(label, probability),
            "accuracy": metrics.accuracy_score(label, call),
            "balanced_accuracy": metrics.balanced_accuracy_score(label, call),
            "sensitivity": metrics.recall_score(label, call),
            "specificity": metrics.recall_score(label, call, pos_label=0),
            "f1": metrics.f1_score(label, call),
            "precision": metrics.precision_score(label, call, zero_division=np.nan),
            "brier": np.mean((probability - label) ** 2),
        }
        | {f"sensitivity_at_specificity_{p}": true[false <= 1 - p / 100 + 1e-12].max() for p in (90, 95, 100)},
        nan_ok=True,
    )


@given(st.integers(0, 1000))
def test_no_threshold_has_a_higher_balanced_accuracy(seed):
    label, probability = scored(seed)
    false, true, _ = metrics.roc_curve(label, probability)
    reached = metrics.balanced_accuracy_score(label, probability >= balanced_threshold(label, probability))
    assert reached == pytest.approx((1 + (true - false).max()) / 2)


def test_the_threshold_lies_midway():
    assert balanced_threshold(np.array([0, 0, 1, 1]), np.array([0.1, 0.2, 0.8, 0.9])) == pytest.approx(0.5)


def table(seed):
    label, probability = scored(seed)
    return pd.DataFrame(
        {"patient_id": range(60), "label": label, "probability": probability, "call": probability > 0.5}
    )


def test_repeating_a_patients_cases_does_not_narrow_the_interval():
    once, thrice = bootstrap(table(0), seed=1), bootstrap(pd.concat([table(0)] * 3), seed=1)
    assert len(once["auroc"].replicates) == 2000
    assert thrice["auroc"].interval() == pytest.approx(once["auroc"].interval())


def test_differences_are_paired():
    difference = bootstrap(table(0), seed=1)["auroc"] - bootstrap(table(0)[::-1], seed=1)["auroc"]
    assert difference.interval() == pytest.approx({"value": 0, "low": 0, "high": 0})


def test_one_class_has_no_auroc():
    assert bootstrap(table(0).query("label == 1"), seed=1)["auroc"].interval()["value"] is None


def test_published_auroc_and_its_interval(real_data):
    """pROC's figures for the aSAH data; its interval is DeLong's, which a bootstrap only comes close to."""
    sheet = pd.read_csv(real_data / "stats/asah.csv")
    cases = pd.DataFrame({"patient_id": sheet.index, "label": (sheet["outcome"] == "Poor").astype(int), "call": True})
    assert point_metrics(cases.assign(probability=sheet["wfns"]))["auroc"] == pytest.approx(0.823678861788618, abs=1e-9)
    interval = bootstrap(cases.assign(probability=sheet["ndka"]), seed=0)["auroc"].interval()
    assert interval == pytest.approx({"value": 0.612, "low": 0.501, "high": 0.723}, abs=0.012)
