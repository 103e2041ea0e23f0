"""The study folder: where each result lies."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from monai_breast.data.files import read_csv, read_record, writing
from monai_breast.errors import InputError

FORMAT_VERSION = 1
LESIONS_FILE = "lesions.npz"  # in a CBM's fold: `PARTITION_features`, `_concepts` and `_concept_labels`
PREDICTION_COLUMNS = ("arm", "fold", "partition", "case_id", "patient_id", "label", "probability")


@dataclass(frozen=True)
class StudyFolder:
    root: Path

    @property
    def record_path(self) -> Path:
        """What was run: settings, cohort summary, versions and fingerprint."""
        return self.root / "study.json"

    @property
    def runs_path(self) -> Path:
        return self.root / "mlflow_runs.json"

    @property
    def splits_path(self) -> Path:
        return self.root / "splits.json"

    @property
    def context_path(self) -> Path:
        """`Manifest.table`."""
        return self.root / "case_context.csv"

    @property
    def excluded_path(self) -> Path:
        return self.root / "excluded.csv"

    @property
    def traits_path(self) -> Path:
        """Each case's vendor, image size, slice count and background."""
        return self.root / "audit" / "traits.csv"

    @property
    def thumbnails_path(self) -> Path:
        return self.root / "audit" / "thumbnails.npz"

    @property
    def fingerprints_path(self) -> Path:
        """Written last of the audit's files."""
        return self.root / "audit" / "fingerprints.npz"

    @property
    def report_files_path(self) -> Path:
        return self.root / "report_files"

    @property
    def predictions_path(self) -> Path:
        return self.root / "predictions.csv"

    @property
    def metrics_path(self) -> Path:
        return self.root / "metrics.json"

    @property
    def concept_metrics_path(self) -> Path:
        return self.root / "concept_metrics.csv"

    @property
    def report_path(self) -> Path:
        return self.root / "report.html"

    def notes_path(self, arm: str) -> Path:
        """What the checks before training have to say in the report."""
        return self.root / "arms" / arm / "notes.json"

    def fold_path(self, arm: str, fold: str) -> Path:
        return self.root / "arms" / arm / f"fold_{fold}"

    def result_path(self, arm: str, fold: str) -> Path:
        """Written last, so a fold is finished exactly when this exists."""
        return self.fold_path(arm, fold) / "result.json"

    def resume_path(self, arm: str, fold: str) -> Path:
        """Where a config's `ResumePoint` keeps an unfinished fold's last epoch."""
        return self.fold_path(arm, fold) / "resume.pt"

    def has_trained(self) -> bool:
        """Whether any epoch has finished. Until then, other settings may take the folder over."""
        patterns = (self.resume_path("*", "*"), self.result_path("*", "*"))
        return any(any(self.root.glob(pattern.relative_to(self.root).as_posix())) for pattern in patterns)

    def record(self) -> dict[str, Any]:
        absent = f"{self.root} is not a study folder: its study.json is missing or damaged."
        return read_record(self.record_path, FORMAT_VERSION, absent)

    def predictions(self) -> pd.DataFrame:
        if not self.predictions_path.is_file():
            raise InputError(f"The study in {self.root} is unfinished. Run its command again to resume it.")
        return pd.DataFrame(read_csv(self.predictions_path)).astype({"label": int, "probability": float})

    def write_thumbnails(self, jpegs: Mapping[str, bytes]) -> None:
        """By case id, in one file."""
        ends, joined = (
            np.cumsum([len(one) for one in jpegs.values()]),
            np.frombuffer(b"".join(jpegs.values()), np.uint8),
        )
        with writing(self.thumbnails_path) as file:
            np.savez(file, cases=list(jpegs), ends=ends, jpegs=joined)

    def thumbnails(self) -> dict[str, bytes]:
        if not self.thumbnails_path.exists():
            return {}
        with np.load(self.thumbnails_path) as stored:
            parts = np.split(stored["jpegs"], stored["ends"][:-1])
            return {case: part.tobytes() for case, part in zip(stored["cases"].tolist(), parts, strict=True)}
