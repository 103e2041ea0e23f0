"""The study report's charts. They use no pyplot, so they need no display and leave no global state."""

from collections.abc import Mapping, Sequence
from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import confusion_matrix, roc_curve

from monai_breast.reports.pages import data_uri

_CLASSES = ("Non-malignant", "Malignant")


def arm_chart(cases: pd.DataFrame, folds: Mapping[str, Any], marks: Sequence[str]) -> str:
    """One arm's ROC curves, confusion matrix and validation curves, side by side."""
    figure = Figure(figsize=(11, 3.7), layout="constrained")
    roc, matrix, training = figure.subplots(1, 3)
    for index, (fold, own) in enumerate(cases.groupby("fold", sort=False)):
        _roc(roc, own, color=f"C{index}", linewidth=1, alpha=0.6, label=f"Fold {fold}")
    _roc(roc, cases, color="black", linewidth=2, label="Pooled")
    _finish_roc(roc)
    _confusion(matrix, cases)
    for result in folds.values():
        aurocs = [epoch["validation_auroc"] for epoch in result["history"]]
        training.plot(range(1, len(aurocs) + 1), aurocs, "-o", linewidth=1, markevery=[result["best_epoch"] - 1])
    training.set(title="Validation AUROC; dots are kept", xlabel="Epoch", ylim=(-0.02, 1.03))
    training.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return _svg(figure, marks)


def comparison_chart(cases: Mapping[str, pd.DataFrame], marks: Sequence[str]) -> str:
    """The pooled ROC curve of each arm."""
    figure = Figure(figsize=(5.2, 5), layout="constrained")
    axes = figure.subplots()
    for arm, own in cases.items():
        _roc(axes, own, label=arm)
    _finish_roc(axes)
    return _svg(figure, marks)


def _roc(axes: Axes, cases: pd.DataFrame, **style: Any) -> None:
    if cases["label"].nunique() == 2:
        axes.plot(*roc_curve(cases["label"], cases["probability"])[:2], **style)


def _finish_roc(axes: Axes) -> None:
    axes.plot([0, 1], [0, 1], ":", color="grey")
    axes.set(title="ROC", xlabel="1 \N{MINUS SIGN} specificity", ylabel="Sensitivity", aspect="equal")
    axes.legend(loc="lower right", fontsize="small", frameon=False)


def _confusion(axes: Axes, cases: pd.DataFrame) -> None:
    counts = confusion_matrix(cases["label"], cases["call"].astype(int), labels=[0, 1])
    axes.imshow(counts, cmap="Blues", vmin=0)
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if count > 0.6 * counts.max() else "black"
        axes.text(column, row, str(count), ha="center", va="center", color=colour, fontsize="x-large")
    axes.set_xticks([0, 1], _CLASSES)
    axes.set_yticks([0, 1], _CLASSES, rotation=90, va="center")
    axes.set(title="Confusion matrix", xlabel="Call", ylabel="Label")


def _svg(figure: Figure, marks: Sequence[str]) -> str:
    if marks:
        figure.suptitle(", ".join(marks), color="firebrick", fontsize="medium")
    buffer = BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return data_uri(buffer.getvalue(), "svg+xml")
