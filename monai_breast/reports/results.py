"""A finished study's figures, all derived from its stored predictions and thresholds."""

from itertools import combinations
from typing import Any

import pandas as pd

from monai_breast.data.files import read_json
from monai_breast.data.study_folder import StudyFolder
from monai_breast.stats.bootstrap import Estimate, bootstrap, point_metrics


class StudyResults:
    """Predictions with their calls and bootstrapped metrics.

    Attributes:
        record: The study's `study.json`.
        folds: Each fold's `result.json`, by arm and fold.
        primary: The partition that holds the study's result: `test`, or `validation` under the optimistic protocol.
        cases: Scored cases with their `call`, by arm and partition.
        estimates: Their metrics, by arm and partition.
    """

    def __init__(self, folder: StudyFolder) -> None:
        self.record, predictions = folder.record(), folder.predictions()
        self.arms: list[str] = list(self.record["arms"])
        self.folds = {
            arm: {fold: read_json(folder.result_path(arm, fold)) for fold in self.record["folds"]} for arm in self.arms
        }
        self.primary = "test" if (predictions["partition"] == "test").any() else "validation"
        self.cases = {
            (arm, partition): self._called(arm, rows, "probability")
            for (arm, partition), rows in predictions.groupby(["arm", "partition"], sort=False)
        }
        self.estimates = {key: bootstrap(cases, seed=self.record["seed"]) for key, cases in self.cases.items()}

    def _called(self, arm: str, rows: pd.DataFrame, readout: str) -> pd.DataFrame:
        """Each case is called at its own fold's threshold; an external one by the mean of the folds on both counts."""
        thresholds = {fold: result["thresholds"][readout] for fold, result in self.folds[arm].items()}
        cases = rows.assign(probability=rows[readout], threshold=rows["fold"].map(thresholds))
        if (cases["partition"] == "external").all():
            by_case = cases.groupby(["case_id", "patient_id", "label"], as_index=False)
            cases = by_case[["probability", "threshold"]].mean()
        return cases.assign(call=cases["probability"] >= cases["threshold"])

    def metrics(self) -> dict[str, dict[str, dict[str, dict[str, Any]]]]:
        """The content of `metrics.json`. Each figure carries the study's marks, so that none is quoted without them."""
        metrics: dict[str, dict[str, Any]] = {arm: {} for arm in self.arms}
        for (arm, partition), estimates in self.estimates.items():
            marks = self.record["marks"] + ["these cases chose the checkpoint"] * (partition == "validation")
            note = {"note": ", ".join(marks)} if marks else {}
            metrics[arm][partition] = {name: estimate.interval() | note for name, estimate in estimates.items()}
        return metrics

    def by_fold(self, arm: str) -> pd.DataFrame:
        """The primary partition's metrics, one row a fold."""
        folds = self.cases[arm, self.primary].groupby("fold", sort=False)
        return pd.DataFrame({fold: point_metrics(cases) for fold, cases in folds}).T

    def differences(self) -> dict[str, dict[str, Estimate]]:
        """Each later arm minus each earlier one, on the same resampled patients."""
        estimates = {arm: self.estimates[arm, self.primary] for arm in self.arms}
        return {
            f"{later} \N{MINUS SIGN} {earlier}": {
                name: one - estimates[earlier][name] for name, one in estimates[later].items()
            }
            for earlier, later in combinations(self.arms, 2)
        }

    def readouts(self, arm: str) -> dict[str, dict[str, Estimate]]:
        """The primary partition's metrics for each `probability_*` output of the same checkpoints."""
        rows = pd.DataFrame(
            row | {"fold": fold}
            for fold, result in self.folds[arm].items()
            for row in result["predictions"]
            if row["partition"] == self.primary
        )
        return {
            name.removeprefix("probability_").replace("_", " "): bootstrap(
                self._called(arm, rows, name), seed=self.record["seed"]
            )
            for name in rows.filter(like="probability_")
        }

    def headline(self, arm: str) -> str:
        value, low, high = self.estimates[arm, self.primary]["auroc"].interval().values()
        marks = "".join(f" [{mark}]" for mark in self.record["marks"])
        if value is None or low is None or high is None:
            return f"{arm}: no AUROC, since the held-out cases are all of one class.{marks}"
        chance = " This does not differ from chance." if low <= 0.5 <= high else ""
        return f"{arm}: AUROC {value:.3f} (95% CI {low:.3f} to {high:.3f}).{chance}{marks}"
