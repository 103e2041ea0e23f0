"""The charts of a reader study. They take the content of `results.json`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from monai_breast.data.reader_study import PHASES
from monai_breast.reports.figures import marked
from monai_breast.reports.reader_results import METRICS

_STYLES: dict[str, dict[str, Any]] = {
    "1": {"color": "dimgrey", "marker": "o", "mfc": "white"},
    "2": {"color": "#0072b2", "marker": "o"},
}


def reader_names(results: Mapping[str, Any]) -> list[str]:
    return [f"{name} ({reader['years']:g} y)" for name, reader in results["readers"].items()]


def _legend(figure: Figure) -> None:
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)


def performance_chart(results: Mapping[str, Any]) -> Figure:
    readers = list(results["readers"].values())
    figure = Figure(figsize=(11, 1.6 + 0.32 * len(readers)), layout="constrained")
    titles = {name: METRICS[name] for name in list(METRICS)[:3]} | {"concept_accuracy": "Concept accuracy"}
    panels, rows = figure.subplots(1, len(titles), sharex=True, sharey=True), np.arange(len(readers))
    for axes, (name, title) in zip(panels, titles.items(), strict=True):
        values = {phase: [reader["phases"][phase][name] for reader in readers] for phase in PHASES}
        axes.hlines(rows, *values.values(), color="lightgrey", linewidth=3)
        for phase, own in values.items():
            axes.plot(own, rows, linestyle="", label=PHASES[phase].capitalize(), **_STYLES[phase])
        axes.axvline(results["model"][name], color="#d55e00", linestyle="--", label="The model alone")
        axes.set(title=title, yticks=rows, yticklabels=reader_names(results), ylim=(len(rows) - 0.5, -0.5))
    _legend(figure)
    return marked(figure, results["marks"])


def time_chart(results: Mapping[str, Any]) -> Figure:
    figure = Figure(figsize=(11, 3.4), layout="constrained")
    axes, places = figure.subplots(), np.arange(len(results["readers"]))
    for phase, offset, colour in zip(PHASES, (-0.18, 0.18), ("white", "#9ecae1"), strict=True):
        times = [reader["times"][phase]["all"] for reader in results["readers"].values()]
        style: dict[str, Any] = {
            "boxprops": {"facecolor": colour},
            "medianprops": {"color": "black"},
            "flierprops": {"markersize": 3},
        }
        axes.boxplot(
            times, positions=places + offset, widths=0.3, patch_artist=True, label=PHASES[phase].capitalize(), **style
        )
    axes.set(xticks=places, xticklabels=reader_names(results), ylabel="Seconds a lesion", ylim=(0, None))
    _legend(figure)
    return marked(figure, results["marks"])


def agreement_chart(results: Mapping[str, Any], titles: list[str]) -> Figure:
    items = list(results["between_readers"].values())
    figure = Figure(figsize=(8, 1.5 + 0.38 * len(items)), layout="constrained")
    axes, rows = figure.subplots(), np.arange(len(items))
    for phase, offset in zip(PHASES, (-0.15, 0.15), strict=True):
        value, low, high = np.array([[item[phase][key] for item in items] for key in ("value", "low", "high")])
        axes.hlines(rows + offset, low, high, color=_STYLES[phase]["color"])
        axes.plot(value, rows + offset, linestyle="", label=PHASES[phase].capitalize(), **_STYLES[phase])
    axes.set(
        yticks=rows,
        yticklabels=titles,
        ylim=(len(rows) - 0.5, -0.5),
        xlabel="Gwet's AC1 between readers",
        xlim=(None, 1.02),
    )
    _legend(figure)
    return marked(figure, results["marks"])
