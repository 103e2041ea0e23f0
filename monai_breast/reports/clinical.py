"""The report's sections on use: shortcuts, calibration, predictive values, sites, subgroups and the worst errors."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from monai_breast.data.study_folder import StudyFolder
from monai_breast.reports.case_facts import covariates_of
from monai_breast.reports.clinical_figures import calibration_chart, decision_chart, forest_chart
from monai_breast.reports.pages import data_uri
from monai_breast.reports.results import StudyResults
from monai_breast.reports.tables import Table, estimate_cell, interval_cell, number
from monai_breast.stats.bootstrap import Estimate, bootstrap
from monai_breast.stats.calibration import calibration_slope
from monai_breast.stats.covariates import MAX_CATEGORIES, as_numbers, known_values
from monai_breast.stats.decisions import predictive_values

_PREVALENCES = (0.01, 0.1)
_ERRORS_SHOWN, _ARMS_DRAWN = 5, 6
_GROUP_METRICS = {"auroc": "AUROC", "sensitivity": "Sensitivity", "specificity": "Specificity"}


def clinical_sections(folder: StudyFolder, results: StudyResults, prevalence: float | None) -> dict[str, Any]:
    """The values of the template `clinical_sections.html`."""
    context, marks = results.context, results.record["marks"]
    calibrated = {arm: results.calibrated(arm) for arm in results.arms}
    subgroups = _by_group(results, results.primary, _subgroups(context))
    by_site = context["case_id"].groupby(known_values(context["site"]).fillna("no site"))
    sites = _by_group(results, "external", dict(iter(by_site)))
    drawn, pictures = (
        results.arms[: _ARMS_DRAWN if len(results.arms) <= _ARMS_DRAWN else 1],
        folder.thumbnails(),
    )
    return {
        "audited": folder.traits_path.exists(),
        "shortcuts": _shortcut_table(results, results.shortcuts),
        "calibration": _calibration_table(results, calibrated),
        "calibration_chart": calibration_chart({arm: calibrated[arm] for arm in drawn}, marks),
        "decision_chart": decision_chart(calibrated, marks),
        "predictive": _predictive_table(results, [prevalence] if prevalence else _PREVALENCES),
        "sites": _group_table(sites),
        "subgroups": _group_table(subgroups),
        "forest": forest_chart({arm: subgroups[arm] for arm in drawn}, marks) if any(subgroups.values()) else None,
        "errors": {arm: _worst_errors(results.cases[arm, results.primary], context, pictures) for arm in results.arms},
    }


def _shortcut_table(results: StudyResults, shortcuts: Mapping[str, Estimate]) -> Table:
    arms = {arm: results.estimates[arm, results.primary]["auroc"] for arm in results.arms}
    rows = [
        [name[0].upper() + name[1:], estimate_cell(own), *(estimate_cell(auroc - own, "+") for auroc in arms.values())]
        for name, own in shortcuts.items()
    ]
    return {"columns": ["AUROC alone", *(f"Lead of {arm}" for arm in arms)], "rows": rows}


def _calibration_table(results: StudyResults, calibrated: Mapping[str, pd.DataFrame]) -> Table:
    rows = []
    for arm, own in calibrated.items():
        stages = {"as stored": results.cases[arm, results.primary], "calibrated": own}
        for stage, cases in list(stages.items())[: 1 if results.protocol in ("frozen", "optimistic") else 2]:
            brier = estimate_cell(bootstrap(cases, seed=results.record["seed"])["brier"])
            means = (number(cases[column].mean()) for column in ("probability", "label"))
            rows.append([f"{arm}, {stage}", brier, interval_cell(calibration_slope(cases), digits=2), *means])
    return {"columns": ["Brier score", "Slope", "Mean probability", "Share malignant"], "rows": rows}


def _predictive_table(results: StudyResults, prevalences: Sequence[float]) -> Table:
    rows = []
    for arm in results.arms:
        own, share = results.estimates[arm, results.primary], results.cases[arm, results.primary]["label"].mean()
        for prevalence, words in {share: " (these cases)", **dict.fromkeys(prevalences, "")}.items():
            values = predictive_values(own["sensitivity"], own["specificity"], prevalence)
            rows.append([arm, f"{100 * prevalence:.3g}%{words}", *map(estimate_cell, values)])
    return {"columns": ["Prevalence", "Positive predictive value", "Negative predictive value"], "rows": rows}


def _subgroups(context: pd.DataFrame) -> dict[str, pd.Series]:
    """Each category of a covariate, and a measurement's two halves in the whole cohort."""
    groups: dict[str, pd.Series] = {}
    for name, text in covariates_of(context).items():
        numbers, levels = as_numbers(text), known_values(text)
        if numbers is not None:
            halves = [f"up to {numbers.median():.4g}", f"over {numbers.median():.4g}"]
            levels = pd.cut(numbers, [-np.inf, numbers.median(), np.inf], labels=halves)
        if levels.nunique() <= MAX_CATEGORIES:
            groups |= {f"{name}: {level}": own for level, own in context["case_id"].groupby(levels, observed=True)}
    return groups


def _by_group(results: StudyResults, partition: str, groups: Mapping[str, pd.Series]) -> dict[str, dict[str, Any]]:
    """By arm and group, the counts and the estimates of its cases in a partition."""
    found: dict[str, dict[str, Any]] = {}
    for (arm, name), cases in results.cases.items():
        members = {title: cases[cases["case_id"].isin(ids)] for title, ids in groups.items() if name == partition}
        found.setdefault(arm, {}).update(
            (title, {"cases": len(own), "malignant": own["label"].sum()} | bootstrap(own, seed=results.record["seed"]))
            for title, own in members.items()
            if len(own)
        )
    return found


def _group_table(by_arm: Mapping[str, Mapping[str, Any]]) -> Table:
    rows = [
        [title, arm, f"{own['cases']} ({own['malignant']})", *(estimate_cell(own[name]) for name in _GROUP_METRICS)]
        for arm, groups in by_arm.items()
        for title, own in groups.items()
    ]
    return {"columns": ["Arm", "Cases (malignant)", *_GROUP_METRICS.values()], "rows": rows}


def _worst_errors(cases: pd.DataFrame, context: pd.DataFrame, pictures: Mapping[str, bytes]) -> dict[str, list[Any]]:
    shown = cases[(cases["call"] != cases["label"]) & cases["case_id"].isin(pictures)].merge(
        context[["case_id", "rows"]]
    )
    worst = {
        "Cancers that it missed": shown[shown["label"] == 1].nsmallest(_ERRORS_SHOWN, "probability"),
        "False alarms": shown[shown["label"] == 0].nlargest(_ERRORS_SHOWN, "probability"),
    }
    return {
        title: [(data_uri(pictures[one.case_id], "jpeg"), one.rows, one.probability) for one in own.itertuples()]
        for title, own in worst.items()
        if len(own)
    }
