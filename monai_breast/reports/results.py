"""A finished study's figures, all derived from its stored predictions and thresholds."""

from functools import cached_property
from itertools import combinations
from statistics import fmean
from typing import Any

import pandas as pd

from monai_breast.data.files import read_json
from monai_breast.data.study_folder import StudyFolder
from monai_breast.reports.case_facts import above_chance, read_context, shortcut_aurocs, study_splits
from monai_breast.reports.tables import bracketed
from monai_breast.stats.bootstrap import Estimate, bootstrap, point_metrics
from monai_breast.stats.calibration import Calibration, fit_calibration
from monai_breast.stats.comparisons import DeLong, delong
from monai_breast.stats.exam_context import threshold_source
from monai_breast.stats.metrics import balanced_threshold


class StudyResults:
    """Predictions with their calls and bootstrapped metrics.

    Attributes:
        record: The study's `study.json`.
        folds: Each fold's `result.json`, by arm and fold.
        primary: The partition that holds the study's result: `test`, or `validation` under the optimistic protocol,
            or `external` for a `frozen` model.
        fold_partition: The one that differs between folds: `test` if they are nested, else `validation`.
        rows: The rows of `predictions.csv`, by arm and partition.
        cases: Scored cases with their `call`, by arm and partition.
        estimates: Their metrics, by arm and partition.
        context: As `read_context` gives it.
        notes: From the checks before training, by arm.
    """

    def __init__(self, folder: StudyFolder) -> None:
        self.record, predictions = folder.record(), folder.predictions()
        self.arms: list[str] = list(self.record["arms"])
        self.folds = {
            arm: {fold: read_json(folder.result_path(arm, fold)) for fold in self.record["folds"]} for arm in self.arms
        }
        self.protocol: str = "frozen" if "model" in self.record else self.record["arms"][self.arms[0]]["protocol"]
        self.primary = {"optimistic": "validation", "frozen": "external"}.get(self.protocol, "test")
        self.fold_partition = "validation" if self.protocol == "holdout" else self.primary
        self.folder, self.context = folder, read_context(folder)
        self.rows = dict(list(predictions.groupby(["arm", "partition"], sort=False)))
        self.cases = {key: self._called(key[0], rows, "probability") for key, rows in self.rows.items()}
        self.estimates = {key: bootstrap(cases, seed=self.record["seed"]) for key, cases in self.cases.items()}
        paths = {arm: folder.notes_path(arm) for arm in self.arms}
        self.notes: dict[str, list[str]] = {arm: read_json(path) for arm, path in paths.items() if path.exists()}

    def stored(self, arm: str, partition: str) -> pd.DataFrame:
        """The folds' own records of a partition, which have every read-out."""
        return pd.DataFrame(
            row | {"fold": fold}
            for fold, result in self.folds[arm].items()
            for row in result["predictions"]
            if row["partition"] == partition
        )

    def ensemble_threshold(self, arm: str, readout: str = "probability") -> float:
        """For the folds' mean probability: Youden's on a hold-out study's validation cases, else the folds' mean."""
        if self.protocol == "holdout":
            pooled = self.stored(arm, "validation")
            return balanced_threshold(pooled["label"].to_numpy(), pooled[threshold_source(readout, pooled)].to_numpy())
        return fmean(result["thresholds"][readout] for result in self.folds[arm].values())

    def calibration(self, arm: str, fold: str | None = None) -> Calibration:
        """From each fold's own validation cases, or from one fold's."""
        rows = self.stored(arm, "validation")
        rows = rows if fold is None else rows[rows["fold"] == fold]
        return fit_calibration(rows["label"].to_numpy(), rows["probability"].to_numpy())

    def calibrated(self, arm: str) -> pd.DataFrame:
        """The primary cases after a calibration that saw none of them. Two protocols have no validation to spare."""
        cases = self.cases[arm, self.primary]
        if self.protocol in ("frozen", "optimistic"):
            return cases
        parts = cases.groupby("fold") if self.protocol == "nested" else [(None, cases)]
        return pd.concat(
            own.assign(probability=own["probability"].map(self.calibration(arm, fold))) for fold, own in parts
        )

    @cached_property
    def shortcuts(self) -> dict[str, Estimate]:
        """Their AUROCs on the primary cases."""
        seed, context = self.record["seed"], self.context
        return (
            shortcut_aurocs(context, study_splits(self.folder, context, self.protocol, seed), seed)
            if len(context)
            else {}
        )

    @cached_property
    def verdicts(self) -> dict[str, str]:
        """By arm, a sentence on the shortcuts that beat chance and that it does not clearly beat; or nothing."""
        verdicts = {}
        for arm in self.arms:
            leads = {
                name: self.estimates[arm, self.primary]["auroc"] - self.shortcuts[name]
                for name in above_chance(self.shortcuts)
            }
            unbeaten = [name for name, lead in leads.items() if (lead.interval()["low"] or 0) <= 0]
            listed = " or ".join(f"{name} alone (AUROC {self.shortcuts[name].value:.3f})" for name in unbeaten)
            verdicts[arm] = f"{arm} is not shown to be better than {listed}." if unbeaten else ""
        return verdicts

    def _called(self, arm: str, rows: pd.DataFrame, readout: str) -> pd.DataFrame:
        """Cases that every fold scored get the folds' mean. Without a hold-out, others get their fold's threshold."""
        cases, partition = rows.assign(probability=rows[readout]), rows["partition"].iloc[0]
        if partition == "external" or (partition, self.protocol) == ("test", "holdout"):
            cases = cases.groupby(["case_id", "patient_id", "label"], as_index=False)["probability"].mean()
        if partition == "external" or self.protocol == "holdout":
            threshold = self.ensemble_threshold(arm, readout)
        else:
            threshold = cases["fold"].map({fold: one["thresholds"][readout] for fold, one in self.folds[arm].items()})
        return cases.assign(call=cases["probability"] >= threshold)

    def metrics(self) -> dict[str, dict[str, dict[str, dict[str, Any]]]]:
        """The content of `metrics.json`. Each figure carries the study's marks, so that none is quoted without them."""
        metrics: dict[str, dict[str, Any]] = {arm: {} for arm in self.arms}
        for (arm, partition), estimates in self.estimates.items():
            chosen = "threshold" if self.record["arms"][arm].get("checkpoint") == "last" else "checkpoint"
            marks = self.record["marks"] + [f"these cases chose the {chosen}"] * (partition == "validation")
            note = {"note": ", ".join(marks)} if marks else {}
            metrics[arm][partition] = {name: estimate.interval() | note for name, estimate in estimates.items()}
        return metrics

    def by_fold(self, arm: str) -> pd.DataFrame:
        """The metrics of `fold_partition`, one row a fold."""
        scored = self.cases[arm, self.fold_partition]
        folds = scored.groupby("fold", sort=False) if "fold" in scored else [(self.record["folds"][0], scored)]
        return pd.DataFrame({fold: point_metrics(cases) for fold, cases in folds}).T

    def pairs(self) -> dict[str, tuple[str, str]]:
        """Each later arm with each earlier one, under the title of their difference."""
        return {f"{later} \N{MINUS SIGN} {earlier}": (later, earlier) for earlier, later in combinations(self.arms, 2)}

    def paired(self, *arms: str) -> list[pd.DataFrame]:
        """Their cases of the primary partition, in one order."""
        return [self.cases[arm, self.primary].sort_values("case_id") for arm in arms]

    def delong(self, later: str, earlier: str) -> DeLong:
        cases = self.paired(later, earlier)
        return delong(cases[0]["label"].to_numpy(), *(one["probability"].to_numpy() for one in cases))

    def differences(self) -> dict[str, dict[str, Estimate]]:
        """The difference of each pair, on the same resampled patients."""
        estimates = {arm: self.estimates[arm, self.primary] for arm in self.arms}
        return {
            title: {name: one - estimates[earlier][name] for name, one in estimates[later].items()}
            for title, (later, earlier) in self.pairs().items()
        }

    def readouts(self, arm: str) -> dict[str, dict[str, Estimate]]:
        """The primary partition's metrics for each `probability_*` output of the same checkpoints."""
        rows = self.stored(arm, self.primary)
        return {
            name.removeprefix("probability_").replace("_", " "): bootstrap(
                self._called(arm, rows, name), seed=self.record["seed"]
            )
            for name in rows.filter(like="probability_")
        }

    def headline(self, arm: str) -> str:
        value, low, high = self.estimates[arm, self.primary]["auroc"].interval().values()
        marks = bracketed(self.record["marks"])
        if value is None or low is None or high is None:
            return f"{arm}: no AUROC, since the held-out cases are all of one class.{marks}"
        chance = " This does not differ from chance." if low <= 0.5 <= high else ""
        if self.cases[arm, self.primary].groupby("label")["patient_id"].nunique().min() < 5:
            chance = " Under 5 patients of one class were scored, so the interval is far too narrow."
        return f"{arm}: AUROC {value:.3f} (95% CI {low:.3f} to {high:.3f}).{chance}{marks}"
