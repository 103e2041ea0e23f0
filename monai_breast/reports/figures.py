"""The study report's charts. They use no pyplot, so they need no display and leave no global state."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import confusion_matrix, precision_recall_curve, roc_auc_score, roc_curve

_CLASSES = ("Non-malignant", "Malignant")
_HISTORY = {
    "train_loss": "Training loss",
    "validation_loss": "Validation loss",
    "validation_auroc": "Validation AUROC",
}


def arm_chart(rows: pd.DataFrame, cases: pd.DataFrame, title: str, marks: Sequence[str]) -> Figure:
    """One arm's ROC and precision-recall curves, of each fold's `rows` and of all `cases`, and its calls."""
    figure = Figure(figsize=(11, 4.1), layout="constrained")
    roc, precision, matrix = figure.subplots(1, 3)
    for index, (fold, own) in enumerate(rows.groupby("fold", sort=False) if rows["fold"].nunique() > 1 else ()):
        _curves(roc, precision, own, color=f"C{index}", linewidth=1, alpha=0.6, label=f"Fold {fold}")
    _curves(roc, precision, cases, color="black", linewidth=2, label=title)
    _finish_curves(roc, precision, cases)
    _confusion(matrix, cases)
    return marked(figure, marks)


def training_chart(folds: Mapping[str, Any], marks: Sequence[str]) -> Figure:
    """Each fold's losses and validation AUROC by epoch."""
    figure = Figure(figsize=(11, 3), layout="constrained")
    panels = figure.subplots(1, 3)
    panels[1].sharey(panels[0])
    for axes, (name, title) in zip(panels, _HISTORY.items(), strict=True):
        for fold, result in folds.items():
            values, kept = [epoch[name] for epoch in result["history"]], [result["best_epoch"] - 1]
            axes.plot(range(1, len(values) + 1), values, "-o", linewidth=1, markevery=kept, label=f"Fold {fold}")
        axes.set(title=title, xlabel="Epoch; dots are kept")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    panels[2].legend(loc="lower right", fontsize="small", frameon=False)
    return marked(figure, marks)


def comparison_chart(cases: Mapping[str, pd.DataFrame], marks: Sequence[str]) -> Figure:
    """The ROC and precision-recall curve of each arm."""
    figure = Figure(figsize=(10, 4.8), layout="constrained")
    roc, precision = figure.subplots(1, 2)
    for index, (arm, own) in enumerate(cases.items()):
        area = f" ({roc_auc_score(own['label'], own['probability']):.2f})" if own["label"].nunique() == 2 else ""
        _curves(roc, precision, own, label=arm + area, **arm_style(index))
    _finish_curves(roc, precision, next(iter(cases.values())))
    return marked(figure, marks)


def arm_style(index: int) -> dict[str, Any]:
    return {"color": f"C{index % 6}", "linestyle": ("-", "--", ":", "-.")[index // 6 % 4]}


def _curves(roc: Axes, precision: Axes, cases: pd.DataFrame, **style: Any) -> None:
    if cases["label"].nunique() == 2:
        roc.plot(*roc_curve(cases["label"], cases["probability"])[:2], **style)
        precisions, recalls, _ = precision_recall_curve(cases["label"], cases["probability"])
        precision.step(recalls, precisions, where="post", **style)


def _finish_curves(roc: Axes, precision: Axes, cases: pd.DataFrame) -> None:
    """The dotted lines are chance."""
    roc.plot([0, 1], [0, 1], ":", color="grey")
    roc.set(title="ROC", xlabel="1 \N{MINUS SIGN} specificity", ylabel="Sensitivity", aspect="equal")
    roc.legend(loc="lower right", fontsize="small", frameon=False)
    precision.plot([0, 1], [cases["label"].mean()] * 2, ":", color="grey")
    precision.set(
        title="Precision-recall", xlabel="Sensitivity", ylabel="Precision", ylim=(-0.05, 1.05), aspect="equal"
    )


def _confusion(axes: Axes, cases: pd.DataFrame) -> None:
    counts = confusion_matrix(cases["label"], cases["call"].astype(int), labels=[0, 1])
    axes.imshow(counts, cmap="Blues", vmin=0)
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if count > 0.6 * counts.max() else "black"
        axes.text(column, row, str(count), ha="center", va="center", color=colour, fontsize="x-large")
    axes.set_xticks([0, 1], _CLASSES)
    axes.set_yticks([0, 1], _CLASSES, rotation=90, va="center")
    axes.set(title="Confusion matrix", xlabel="Call", ylabel="Label")


def marked(figure: Figure, marks: Sequence[str]) -> Figure:
    if marks:
        figure.suptitle(", ".join(marks), color="firebrick", fontsize="medium")
    return figure
