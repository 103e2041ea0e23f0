"""What a concept bottleneck adds to the report, and `concept_metrics.csv`."""

from typing import Any

import pandas as pd

from monai_breast.data.concepts import concept_title
from monai_breast.data.files import write_csv
from monai_breast.data.study_folder import StudyFolder
from monai_breast.reports.concept_results import CONCEPT_COLUMNS, READ, UNTRAINED, concept_metrics, concept_statuses
from monai_breast.reports.lesion_figures import weight_chart
from monai_breast.reports.results import StudyResults
from monai_breast.reports.tables import Table, number, p_text


def concept_sections(folder: StudyFolder, results: StudyResults) -> dict[str, Any]:
    """By arm with a bottleneck, the values of the template `concept_sections.html`."""
    marks, primary = results.record["marks"], results.primary
    partitions = [name for name in (primary, "external") if (results.arms[0], name) in results.cases]
    concepts = {
        (arm, partition): concept_metrics(folder, results, arm, partition)
        for arm in results.arms
        for partition in partitions
        if concept_statuses(results, arm)
    }
    if concepts:
        rows = pd.concat(concepts.values()).assign(note=", ".join(marks)).astype(object)
        write_csv(folder.concept_metrics_path, [*CONCEPT_COLUMNS, "note"], rows.fillna("").to_dict("records"))
    return {
        arm: _concept_section({partition: concepts[arm, partition] for partition in partitions}, marks)
        for arm in results.arms
        if (arm, primary) in concepts
    }


def _concept_section(by_partition: dict[str, pd.DataFrame], marks: list[str]) -> dict[str, Any]:
    first = next(iter(by_partition.values()))
    trained = first["status"] != UNTRAINED

    def table(metrics: pd.DataFrame) -> Table:
        rows = [
            [
                concept_title(one.concept) + ("" if one.status == READ else " *"),
                str(one.known),
                *(number(value, 2) for value in (one.prevalence, one.accuracy, one.auroc)),
                f"{number(one.cramers_v, 2)} ({p_text(one.p)})",
            ]
            for one in metrics[trained].itertuples()
        ]
        mean = metrics.loc[metrics["status"] == READ, "auroc"].mean()
        columns = ["Labelled", "Prevalence", "Accuracy", "AUROC", "Cramér's V"]
        return {"columns": columns, "rows": rows, "mean": number(mean)}

    return {
        "tables": {partition: table(metrics) for partition, metrics in by_partition.items()},
        "untrained": list(map(concept_title, first.loc[~trained, "concept"])),
        "weights": weight_chart(first[trained], marks) if first["weight"].notna().any() else None,
    }
