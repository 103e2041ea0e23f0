"""How well a CBM arm read its concepts, from what its folds stored."""

import numpy as np
import pandas as pd

from monai_breast.data.concepts import ConceptBank
from monai_breast.data.study_folder import LESIONS_FILE, StudyFolder
from monai_breast.reports.results import StudyResults
from monai_breast.stats.bootstrap import point_metrics
from monai_breast.stats.comparisons import cramers_v

CONCEPT_COLUMNS = ["arm", "partition", "concept", "status", "known", "prevalence", "accuracy", "auroc"]
CONCEPT_COLUMNS += ["cramers_v", "p", "weight", "weight_sd"]
READ, MEASURED, UNTRAINED = "read from images", "repeats the kinetics", "too few examples"


def stored_array(
    folder: StudyFolder, results: StudyResults, arm: str, fold: str, partition: str, name: str
) -> pd.DataFrame:
    """One row a lesion, by case id."""
    ids = [row["case_id"] for row in results.folds[arm][fold]["predictions"] if row["partition"] == partition]
    with np.load(folder.fold_path(arm, fold) / LESIONS_FILE) as arrays:
        return pd.DataFrame(arrays[f"{partition}_{name}"], ids)


def concept_statuses(results: StudyResults, arm: str) -> dict[str, str]:
    """Empty for an arm without a bottleneck. A concept counts as trained only if it is in every fold."""
    folds = list(results.folds[arm].values())
    if "concepts" not in folds[0].get("stages", ()):
        return {}
    trained, measured = (
        np.all([one["stages"]["concepts"][key] for one in folds], axis=0) for key in ("trained", "measured")
    )
    statuses = np.where(trained, np.where(measured, MEASURED, READ), UNTRAINED).tolist()
    return dict(zip(folds[0]["fitted"]["bank"]["concepts"], statuses, strict=True))


def concept_metrics(folder: StudyFolder, results: StudyResults, arm: str, partition: str) -> pd.DataFrame:
    """One row a concept, with `CONCEPT_COLUMNS`. A lesion that several folds scored gets their mean."""
    folds = results.folds[arm]
    probabilities, labels = (
        pd.concat(stored_array(folder, results, arm, fold, partition, name) for fold in folds).groupby(level=0).mean()
        for name in ("concepts", "concept_labels")
    )
    calls = ConceptBank(**next(iter(folds.values()))["fitted"]["bank"]).calls(probabilities.to_numpy())
    weights = pd.DataFrame(one["stages"]["concepts"]["weight"] for one in folds.values()).astype(float)
    rows = []
    for at, (concept, status) in enumerate(concept_statuses(results, arm).items()):
        cases = pd.DataFrame({"label": labels[at], "probability": probabilities[at], "call": calls[:, at]})
        cases = cases[cases["label"] >= 0]
        row = {"concept": concept, "status": status, "known": len(cases), "prevalence": cases["label"].mean()}
        if status != UNTRAINED:
            row |= {"weight": weights[at].mean(), "weight_sd": weights[at].std()}
        if status != UNTRAINED and len(cases):
            row |= point_metrics(cases)
            row["cramers_v"], row["p"] = cramers_v(cases["label"].to_numpy(), cases["call"].to_numpy())
        rows.append(row | {"arm": arm, "partition": partition})
    return pd.DataFrame(rows).reindex(columns=CONCEPT_COLUMNS)
