"""Metrics under many weightings of the same cases at once, which is what makes the bootstrap fast."""

import numpy as np

SPECIFICITIES = (90, 95, 100)  # per cent, as in the BAA-MIL paper


def weighted_metrics(
    label: np.ndarray, probability: np.ndarray, call: np.ndarray, weights: np.ndarray
) -> dict[str, np.ndarray]:
    """Each metric for each row of `weights`, or NaN where the class that it needs is absent.

    Args:
        label: 0 or 1, by case.
        probability: By case. Ties count one half in the AUROC. The AUPRC is the average precision.
        call: Whether each case was called positive.
        weights: How often each case counts, shape (replicates, cases).
    """
    order = np.argsort(-probability, kind="stable")
    last_of_tie = np.flatnonzero(np.append(np.diff(probability[order]) != 0, True))
    ranked, sick = weights[:, order], label[order] == 1
    # One column for each point of the ROC curve, from its origin.
    true, false = (np.pad(np.cumsum(ranked * side, axis=1)[:, last_of_tie], ((0, 0), (1, 0))) for side in (sick, ~sick))
    positives, negatives = true[:, -1], false[:, -1]
    gained = np.diff(true)
    hits, alarms = weights @ (call & (label == 1)), weights @ (call & (label == 0))
    with np.errstate(invalid="ignore", divide="ignore"):
        sensitivity, specificity = hits / positives, 1 - alarms / negatives
        metrics = {
            "auroc": (np.diff(false) * (true[:, 1:] + true[:, :-1])).sum(axis=1) / (2 * positives * negatives),
            "auprc": (gained * true[:, 1:] / np.maximum((true + false)[:, 1:], 1)).sum(axis=1) / positives,
            "accuracy": (hits + negatives - alarms) / (positives + negatives),
            "balanced_accuracy": (sensitivity + specificity) / 2,
            "sensitivity": sensitivity,
            "specificity": specificity,
            "precision": hits / (hits + alarms),
            "brier": weights @ (probability - label) ** 2 / (positives + negatives),
            "f1": 2 * hits / (hits + alarms + positives),
        }
        for percent in SPECIFICITIES:
            allowed = 100 * false <= (100 - percent) * negatives[:, None]
            reached = (true * allowed).max(axis=1) / positives
            metrics[f"sensitivity_at_specificity_{percent}"] = np.where(negatives > 0, reached, np.nan)
    return metrics


def balanced_threshold(label: np.ndarray, probability: np.ndarray) -> float:
    """The threshold of highest balanced accuracy, calling `probability >= threshold` positive.

    It lies midway between two observed probabilities. Of equally good ones, it is the most sensitive.
    """
    values, place = np.unique(probability.astype(float), return_inverse=True)
    positives, negatives = (np.bincount(place[label == side], minlength=len(values)) for side in (1, 0))
    # Youden's index times both class sizes, in whole numbers, for a cut just below each value.
    missed, cleared = np.cumsum(positives) - positives, np.cumsum(negatives) - negatives
    best = int(np.argmax(cleared * positives.sum() - missed * negatives.sum()))
    return float((values[best] + values[max(best - 1, 0)]) / 2)
