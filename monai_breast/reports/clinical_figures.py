"""The flow diagram, and the charts of calibration, net benefit and subgroups."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import binomtest

from monai_breast.reports.figures import arm_style, marked
from monai_breast.stats.decisions import net_benefit

_CASES_A_BIN = 25


def flow_chart(
    listed: str, excluded: Sequence[str], included: str, branches: Sequence[str], marks: Sequence[str]
) -> Figure:
    """Boxes from the manifest down to the partitions, with the exclusions to the side."""
    reasons = [line for reason in excluded for line in textwrap.wrap(reason, 44, subsequent_indent="    ")]
    gap = 0.5 + 0.19 * len(reasons)
    figure = Figure(figsize=(8, gap + 2.6), layout="constrained")
    axes = figure.add_subplot(xlim=(0, 1), ylim=(gap + 2.3, 0))
    axes.set_axis_off()
    style: dict[str, Any] = {
        "va": "center",
        "zorder": 5,
        "parse_math": False,
        "bbox": {"boxstyle": "square,pad=0.6", "fc": "white"},
    }

    def arrow(*points: tuple[float, float]) -> None:
        axes.plot(*zip(*points[:-1], strict=True), color="black", linewidth=1)
        axes.annotate("", points[-1], points[-2], arrowprops={"arrowstyle": "-|>", "color": "black", "shrinkA": 0})

    middle = gap + 0.75
    axes.text(0.5, 0.25, listed, ha="center", **style)
    axes.text(0.5, middle, included, ha="center", **style)
    arrow((0.5, 0.25), (0.5, middle - 0.26))
    arrow((0.5, 0.5 + gap / 2), (0.565, 0.5 + gap / 2))
    axes.text(0.58, 0.5 + gap / 2, "\n".join(reasons), fontsize="small", **style)
    for x, text in zip((np.arange(len(branches)) + 0.5) / len(branches), branches, strict=True):
        axes.text(x, middle + 1.15, text, ha="center", **style)
        arrow((0.5, middle), (0.5, middle + 0.48), (x, middle + 0.48), (x, middle + 0.8))
    return marked(figure, marks)


def calibration_chart(cases: Mapping[str, pd.DataFrame], marks: Sequence[str]) -> Figure:
    """Bins of equal counts, with Wilson's intervals."""
    figure = Figure(figsize=(5.2, 5), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], ":", color="grey")
    for index, (arm, own) in enumerate(cases.items()):
        order = own["probability"].rank(method="first").to_numpy() - 1
        bins = own.groupby(order * np.clip(len(own) // _CASES_A_BIN, 3, 10) // len(own))
        ends = [binomtest(part["label"].sum(), len(part)).proportion_ci(method="wilson") for _, part in bins]
        axes.plot(x := bins["probability"].mean(), bins["label"].mean(), marker="o", label=arm, **arm_style(index))
        axes.vlines(x, *np.transpose(ends), color=arm_style(index)["color"], alpha=0.4)
    axes.set(xlabel="Mean probability", ylabel="Share that is malignant", aspect="equal")
    axes.legend(loc="upper left", fontsize="small", frameon=False)
    return marked(figure, marks)


def decision_chart(cases: Mapping[str, pd.DataFrame], marks: Sequence[str]) -> Figure:
    figure = Figure(figsize=(6.8, 4.6), layout="constrained")
    axes, thresholds = figure.subplots(), np.arange(1, 96) / 100
    label = next(iter(cases.values()))["label"].to_numpy()
    for index, (arm, own) in enumerate(cases.items()):
        benefit = net_benefit(own["label"].to_numpy(), own["probability"].to_numpy(), thresholds)
        axes.plot(thresholds, benefit, label=arm, **arm_style(index))
    axes.plot(thresholds, net_benefit(label, np.ones(len(label)), thresholds), color="grey", label="All")
    axes.axhline(0, color="grey", linestyle=":", label="None")
    axes.set(xlabel="Probability from which to act", ylabel="Net benefit", ylim=(-0.05, label.mean() + 0.05))
    figure.legend(loc="outside lower center", ncols=3, fontsize="small", frameon=False)
    return marked(figure, marks)


def forest_chart(by_arm: Mapping[str, Mapping[str, Any]], marks: Sequence[str]) -> Figure:
    titles = list(next(iter(by_arm.values())))
    figure = Figure(figsize=(8, 1.3 + len(titles) * (0.2 + 0.1 * len(by_arm))), layout="constrained")
    axes = figure.subplots()
    for index, (arm, groups) in enumerate(by_arm.items()):
        value, low, high = np.array([list(own["auroc"].interval().values()) for own in groups.values()], dtype=float).T
        rows, colour = np.arange(len(titles)) + 0.7 * ((index + 0.5) / len(by_arm) - 0.5), arm_style(index)["color"]
        axes.hlines(rows, low, high, color=colour)
        axes.plot(value, rows, "o", color=colour, markersize=4, label=arm)
    axes.axvline(0.5, color="grey", linestyle=":")
    axes.set_yticks(
        range(len(titles)),
        [f"{title[:50]} ({own['malignant']}/{own['cases']})" for title, own in groups.items()],
        parse_math=False,
    )
    axes.set(xlabel="AUROC", xlim=(None, 1.02), ylim=(len(titles) - 0.5, -0.5))
    figure.legend(loc="outside lower center", ncols=3, fontsize="small", frameon=False)
    return marked(figure, marks)
