"""The account of a study for its paper: the flow of cases, and the methods, from what really ran."""

from typing import Any

import pandas as pd

from monai_breast.reports.clinical_figures import flow_chart
from monai_breast.reports.concept_results import concept_statuses
from monai_breast.reports.pages import render
from monai_breast.reports.results import StudyResults

_MOST_REASONS = 8


def describe_flow(results: StudyResults) -> dict[str, Any]:
    """The counts in words, and their `chart`."""
    record = results.record
    parts = {name: cases for (arm, name), cases in results.cases.items() if arm == results.arms[0]}
    # With a user's own splits some cases are never scored, and an older study lists only those that were.
    included = results.context if len(results.context) else pd.concat(parts.values()).drop_duplicates("case_id")
    titles = {"external": "External test"} | {
        "holdout": {"validation": f"Training and validation, {len(record['folds'])} folds", "test": "Hold-out test"},
        "nested": {"test": f"Nested cross-validation, {len(record['folds'])} folds"},
        "optimistic": {"validation": f"Cross-validation, {len(record['folds'])} folds"},
    }.get(results.protocol, {})
    branches = [
        f"{titles[name]}\n{_counted(own)}\n{own['label'].sum()} malignant"
        for name, own in parts.items()
        if name in titles
    ]
    reasons = list(record.get("excluded", {}).items())
    excluded, rest = sum(count for _, count in reasons), sum(count for _, count in reasons[_MOST_REASONS:])
    lines = [
        f"{count}: {reason[:120]}"
        for reason, count in [*reasons[:_MOST_REASONS], *[("other reasons", rest)] * bool(rest)]
    ]
    boxes = (
        f"Listed\n{len(included) + excluded} cases",
        [f"Excluded: {excluded}", *lines],
        f"Included\n{_counted(included)}",
    )
    return {
        "included": f"{_counted(included)} ({included['label'].sum()} of the cases malignant)",
        "excluded": excluded,
        "scored": _counted(parts[results.primary]),
        "external": "external" in parts,
        "chart": flow_chart(*boxes, branches, record["marks"]),
    }


def methods_paragraph(results: StudyResults, flow: dict[str, Any], replicates: int) -> str:
    settings = {
        arm: own | {"bottleneck": bool(concept_statuses(results, arm))} for arm, own in results.record["arms"].items()
    }
    about = {
        "record": results.record,
        "protocol": results.protocol,
        "audited": results.folder.fingerprints_path.exists(),
    }
    return " ".join(render("methods.txt", settings=settings, flow=flow, replicates=f"{replicates:,}", **about).split())


def _counted(cases: pd.DataFrame) -> str:
    return f"{len(cases)} cases of {cases['patient_id'].nunique()} patients"
