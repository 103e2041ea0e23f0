"""What a study knows about its cases beside their images, and the shortcuts that may lie in it."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from monai_breast.data.files import read_csv, read_json
from monai_breast.data.study_folder import StudyFolder
from monai_breast.stats.bootstrap import Estimate, bootstrap
from monai_breast.stats.covariates import known_values
from monai_breast.stats.shortcuts import Split, patient_splits, shortcut_predictions

TECHNICAL = ("vendor", "image size", "slice count", "background")


def read_context(folder: StudyFolder) -> pd.DataFrame:
    """One row a case, as `Manifest.table` gives it, with its images' traits. An older study has neither."""
    if not folder.context_path.exists():
        return pd.DataFrame(columns=["case_id", "patient_id", "label", "rows", "site", "birads"])
    context = pd.DataFrame(read_csv(folder.context_path)).astype({"label": int})
    return context.merge(pd.DataFrame(read_csv(folder.traits_path)), "left") if folder.traits_path.exists() else context


def covariates_of(context: pd.DataFrame) -> dict[str, pd.Series]:
    return {name.removeprefix("covariate:"): context[name] for name in context if name.startswith("covariate:")}


def study_splits(folder: StudyFolder, context: pd.DataFrame, protocol: str, seed: int) -> list[Split]:
    """The study's own, so that a shortcut is scored on the model's cases. A frozen model's cohort has none."""
    if protocol == "frozen":
        return patient_splits(context, seed)
    held_out = "validation" if protocol == "optimistic" else "test"
    folds = list(read_json(folder.splits_path).values())[: 1 if protocol == "holdout" else None]

    def places(patients: list[str]) -> np.ndarray:
        return np.flatnonzero(context["patient_id"].isin(patients))

    return [
        (places([p for side in fold if side != held_out for p in fold[side]]), places(fold[held_out])) for fold in folds
    ]


def shortcut_aurocs(context: pd.DataFrame, splits: list[Split], seed: int) -> dict[str, Estimate]:
    """By each trait of the images that varies, by each covariate, and by all covariates together."""
    groups = {name: context.filter(regex=f"^{name}:").astype(str) for name in TECHNICAL if f"{name}:0" in context}
    covariates = pd.DataFrame({name: known_values(own).fillna("") for name, own in covariates_of(context).items()})
    groups |= {f"covariate {name}": covariates[[name]] for name in covariates}
    groups |= {"all covariates": covariates} if covariates.shape[1] > 1 else {}
    scored = shortcut_predictions(context[["patient_id", "label"]], groups, splits)
    return {name: bootstrap(cases, seed=seed)["auroc"] for name, cases in scored.items()}


def above_chance(aurocs: Mapping[str, Estimate], floor: float = 0.5) -> list[str]:
    """Those whose whole interval lies above `floor`, from the strongest."""
    names = [name for name, one in aurocs.items() if (one.interval()["low"] or 0) > floor]
    return sorted(names, key=lambda name: -aurocs[name].value)
