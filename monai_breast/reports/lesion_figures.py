"""The charts of an MRI study's report."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from monai_breast.data.concepts import concept_title
from monai_breast.reports.figures import marked

BENIGN, MALIGNANT = "#0072b2", "#d55e00"
_MOST_EMBEDDED = 1000


def delong_chart(p: pd.DataFrame, marks: Sequence[str]) -> Figure:
    """From a square table of p-values by arm. Its lower triangle is shown."""
    side = 3.2 + 0.48 * len(p)
    figure = Figure(figsize=(side, side - 0.6), layout="constrained")
    axes, values = figure.subplots(), np.where(np.tri(len(p), k=-1), p, np.nan)[1:, :-1]
    colours = ListedColormap(["#6baed6", "#c6dbef", "#f3f4f6"])
    axes.imshow(values, cmap=colours, norm=BoundaryNorm([0, 0.001, 0.05, 1.01], 3))
    for (row, column), value in np.ndenumerate(values):
        if column <= row:
            text = "n/a" if np.isnan(value) else "<.001" if value < 0.001 else f"{value:.3f}".removeprefix("0")
            axes.text(column, row, text, ha="center", va="center", fontsize="small")
    axes.set_xticks(range(len(p) - 1), p.columns[:-1], rotation=45, ha="right")
    axes.set_yticks(range(len(p) - 1), p.index[1:])
    axes.set_frame_on(False)
    return marked(figure, marks)


def embedding_chart(features: Mapping[str, pd.DataFrame], labels: pd.Series, marks: Sequence[str], seed: int) -> Figure:
    """The t-SNE of each arm's features, which are by case id, as `labels` is."""
    columns = min(len(features), 3)
    rows = -(-len(features) // columns)
    figure = Figure(figsize=(3.4 * columns + 1.2, 3.3 * rows), layout="constrained")
    for index, (arm, own) in enumerate(features.items()):
        own = own.sample(min(len(own), _MOST_EMBEDDED), random_state=seed)
        points = TSNE(perplexity=min(30, len(own) / 4), init="random", random_state=seed).fit_transform(own.to_numpy())
        axes = figure.add_subplot(rows, columns, index + 1, title=arm, xticks=[], yticks=[])
        for label, (name, colour, marker) in enumerate((("Benign", BENIGN, "o"), ("Malignant", MALIGNANT, "^"))):
            x, y = points[labels[own.index] == label].T
            axes.plot(x, y, marker, color=colour, markersize=4.5, alpha=0.75, label=name)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", fontsize="small", frameon=False)
    return marked(figure, marks)


def weight_chart(concepts: pd.DataFrame, marks: Sequence[str]) -> Figure:
    """From the rows of `concept_metrics` that have a weight."""
    ordered = concepts.sort_values("weight")
    figure = Figure(figsize=(8, 1.1 + 0.23 * len(ordered)), layout="constrained")
    axes = figure.subplots()
    colours = [MALIGNANT if weight > 0 else BENIGN for weight in ordered["weight"]]
    titles = list(map(concept_title, ordered["concept"]))
    axes.barh(titles, ordered["weight"], xerr=ordered["weight_sd"].fillna(0), color=colours, ecolor="dimgrey")
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set(
        xlabel="Towards benign \N{LEFTWARDS ARROW}  log odds for one standard deviation  \N{RIGHTWARDS ARROW} malignant"
    )
    axes.margins(y=0.01)
    axes.spines[["top", "right"]].set_visible(False)
    return marked(figure, marks)
