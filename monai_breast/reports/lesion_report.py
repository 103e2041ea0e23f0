"""What an MRI study adds to the report: its paper's tables and figures."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from monai_breast.data.study_folder import StudyFolder
from monai_breast.reports.concept_results import stored_array
from monai_breast.reports.lesion_figures import delong_chart, embedding_chart
from monai_breast.reports.results import StudyResults
from monai_breast.reports.tables import Table, estimate_cell, number
from monai_breast.stats.bootstrap import bootstrap, point_metrics
from monai_breast.stats.comparisons import t_interval

_PAPER_METRICS = {
    "auroc": "AUROC",
    "accuracy": "Accuracy",
    "sensitivity": "Recall",
    "precision": "Precision",
    "f1": "F1",
}
_PAPER_THRESHOLD = 0.5
_LEAST_EMBEDDED = 8


def lesion_sections(folder: StudyFolder, results: StudyResults) -> dict[str, Any]:
    """The values of the template `lesion_sections.html`."""
    marks, primary = results.record["marks"], results.primary
    partitions = [name for name in (primary, "external") if (results.arms[0], name) in results.cases]
    context = results.context[["case_id", "birads"]]
    cases = {key: own.merge(context, "left", "case_id").fillna("") for key, own in results.cases.items()}
    return {
        "paper_table": _paper_table(results),
        "biopsies": _biopsy_table({key: own for key, own in cases.items() if key[1] in partitions}),
        "delong": delong_chart(_delong_matrix(results), marks) if len(results.arms) > 1 else None,
        "embedding": _embedding(folder, results) if results.protocol != "frozen" else None,
    }


def _paper_table(results: StudyResults) -> Table:
    """Two rows an arm: the single networks with the paper's t interval, and all together with our bootstrap."""
    rows = []
    for arm in results.arms:
        single, together = (
            table[arm, results.primary].assign(call=lambda own: own["probability"] >= _PAPER_THRESHOLD)
            for table in (results.rows, results.cases)
        )
        folds = pd.DataFrame(point_metrics(own) for _, own in single.groupby("fold"))
        spread = [
            (
                f"{number(folds[name].mean(), 2)} \N{PLUS-MINUS SIGN} {number(folds[name].std(), 2)}",
                "({} to {})".format(*(number(end, 2) for end in t_interval(folds[name].to_numpy()))),
            )
            for name in _PAPER_METRICS
        ]
        estimates = bootstrap(together, seed=results.record["seed"])
        rows += [[arm, "Folds, t", *spread]] * (len(folds) > 1)
        rows.append([arm, "Patients, bootstrap", *(estimate_cell(estimates[name]) for name in _PAPER_METRICS)])
    return {"columns": ["Interval over", *_PAPER_METRICS.values()], "rows": rows}


def _biopsy_table(cases: dict[tuple[str, str], pd.DataFrame]) -> Table:
    def share(among: pd.DataFrame) -> str:
        cleared = (~among["call"]).sum()
        return f"{cleared} of {len(among)} ({cleared / len(among):.0%})" if len(among) else "none to call"

    rows = []
    for (arm, partition), own in cases.items():
        four, malignant = own["birads"] == "4", own["label"] == 1
        if four.any():
            groups = (own[four & ~malignant], own[four & malignant], own[malignant])
            rows.append([f"{arm}, {partition}", *map(share, groups), str((own["birads"] == "").sum())])
    columns = ["Benign category 4 spared", "Category 4 cancers missed", "All cancers missed", "No category"]
    return {"columns": columns, "rows": rows}


def _delong_matrix(results: StudyResults) -> pd.DataFrame:
    p = pd.DataFrame(np.nan, results.arms, results.arms)
    for earlier, later in combinations(results.arms, 2):
        p.loc[later, earlier] = results.delong(later, earlier).p
    return p


def _embedding(folder: StudyFolder, results: StudyResults) -> Figure | None:
    """Of the first fold, since each fold has its own features. Arms that share their encoders are shown once."""
    fold, features = results.record["folds"][0], dict[str, pd.DataFrame]()
    for arm in results.arms:
        own = stored_array(folder, results, arm, fold, results.primary, "features")
        if len(own) >= _LEAST_EMBEDDED and own.nunique().max() > 1 and not any(map(own.equals, features.values())):
            features[arm] = own
    labels = results.cases[results.arms[0], results.primary].set_index("case_id")["label"]
    return embedding_chart(features, labels, results.record["marks"], results.record["seed"]) if features else None
