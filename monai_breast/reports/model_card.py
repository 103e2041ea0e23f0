"""The model card of an exported model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from monai_breast.reports.pages import write_page
from monai_breast.reports.results import StudyResults
from monai_breast.reports.study_report import METRIC_TITLES


def write_model_card(path: Path, model: Mapping[str, Any], results: StudyResults) -> None:
    """Of the cohort table it takes only the counts: a covariate's values could tell patients apart."""
    cohort = results.record["cohort"]
    write_page(
        path,
        "model_card.md",
        model=model,
        protocol=results.protocol,
        members=len(results.record["folds"]),
        headline=results.headline(model["arm"]),
        scored={name: cases for (arm, name), cases in results.cases.items() if arm == model["arm"]},
        notes=results.notes.get(model["arm"], []),
        titles=METRIC_TITLES,
        cohort={"columns": cohort["columns"], "rows": cohort["rows"][:2]},
    )
