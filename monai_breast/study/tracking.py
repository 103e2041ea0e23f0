"""MLflow: one parent run for a study, and a child for each arm and fold. It gets settings and metrics, nothing else."""

import hashlib
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

from mlflow import MlflowClient
from mlflow.entities import Metric, Param
from mlflow.exceptions import MlflowException

from monai_breast.data.files import read_json, write_json
from monai_breast.data.study_folder import StudyFolder
from monai_breast.errors import InputError

EXPERIMENT = "monai-breast"


class Tracker:
    """Reopens a study's runs by their stored ids when it resumes.

    MONAI's `MLFlowHandler` finds runs by name instead, and lets an environment variable redirect them.
    """

    def __init__(self, folder: StudyFolder, uri: str | None, record: Mapping[str, Any]) -> None:
        self.ids_path = folder.root / "mlflow_runs.json"
        self.ids: dict[str, str] = read_json(self.ids_path) if self.ids_path.exists() else {}
        self.tags = {"bundle": record["bundle"]} | dict.fromkeys(record["marks"], "true")
        self.name = " ".join([record["bundle"], *(f"({mark})" for mark in record["marks"])])
        # Stored ids hold for one store and one set of settings. Both are hashed, since a URI may hold a password.
        self.scope = hashlib.sha256(f"{uri}{record['fingerprint']}".encode()).hexdigest()[:8]
        artifacts = None if uri else (folder.root / "mlruns").as_uri()
        try:
            self.client = MlflowClient(uri or f"sqlite:///{quote((folder.root / 'mlflow.db').as_posix(), safe='/: ')}")
            experiment = self.client.get_experiment_by_name(EXPERIMENT)
            self.experiment = (
                experiment.experiment_id if experiment else self.client.create_experiment(EXPERIMENT, artifacts)
            )
        except MlflowException as error:
            raise InputError(
                f"MLflow cannot be used: {error.message} Correct tracking_uri, or leave it out."
            ) from error

    @contextmanager
    def run(self, name: str, params: Mapping[str, Any], parent: str | None = None) -> Iterator[str]:
        """Yield the id of the run called `name`, and close it as finished, failed or killed."""
        key = f"{self.scope}/{name}"
        if key not in self.ids or not self._exists(self.ids[key]):
            tags = self.tags | ({"mlflow.parentRunId": parent} if parent else {})
            self.ids[key] = self.client.create_run(self.experiment, tags=tags, run_name=name).info.run_id
            write_json(self.ids_path, self.ids)
        run_id = self.ids[key]
        self.client.update_run(run_id, "RUNNING")
        self.client.log_batch(run_id, params=[Param(name, str(value)) for name, value in params.items()])
        try:
            yield run_id
        except BaseException as error:
            self.client.set_terminated(run_id, "KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED")
            raise
        self.client.set_terminated(run_id)

    def log(self, run_id: str, metrics: Mapping[str, float | None], step: int = 0) -> None:
        now = round(time.time() * 1000)
        known = [Metric(name, value, now, step) for name, value in metrics.items() if value is not None]
        self.client.log_batch(run_id, metrics=known)

    def _exists(self, run_id: str) -> bool:
        try:
            return self.client.get_run(run_id).info.lifecycle_stage == "active"
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            return False
