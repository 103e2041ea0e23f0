"""MLflow: one parent run for a study, and a child for each arm and fold. It gets settings and metrics, nothing else."""

import hashlib
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote

from mlflow import MlflowClient
from mlflow.entities import Metric, Param
from mlflow.exceptions import MlflowException

from monai_breast.data.files import read_json, replacing, write_json
from monai_breast.data.study_folder import StudyFolder
from monai_breast.errors import InputError

EXPERIMENT = "monai-breast"


def study_run(folder: StudyFolder) -> str | None:
    """The id of the study's parent run, in the store that it used last."""
    ids, name = read_json(folder.runs_path) if folder.runs_path.exists() else {}, run_name(folder.record())
    return next((one for key, one in reversed(ids.items()) if key.partition("/")[2] == name), None)


def run_name(record: Mapping[str, Any]) -> str:
    return " ".join([record["bundle"], *(f"({mark})" for mark in record["marks"])])


def run_tags(record: Mapping[str, Any]) -> dict[str, str]:
    return {"bundle": record["bundle"]} | dict.fromkeys(record["marks"], "true")


def our_experiment(client: MlflowClient, artifacts: str | None = None) -> str:
    experiment = client.get_experiment_by_name(EXPERIMENT)
    return experiment.experiment_id if experiment else client.create_experiment(EXPERIMENT, artifacts)


def run_exists(client: MlflowClient, run_id: str) -> bool:
    try:
        return client.get_run(run_id).info.lifecycle_stage == "active"
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return False


def log_params(client: MlflowClient, run_id: str, params: Mapping[str, Any]) -> None:
    client.log_batch(run_id, params=[Param(name, str(value)) for name, value in params.items()])


def log_metrics(client: MlflowClient, run_id: str, metrics: Mapping[str, float | None], step: int = 0) -> None:
    now = round(time.time() * 1000)
    client.log_batch(run_id, [Metric(name, value, now, step) for name, value in metrics.items() if value is not None])


def flat_metrics(metrics: Mapping[str, Any]) -> dict[str, float | None]:
    """The values of `metrics.json`, named `arm/partition/metric`."""
    return {
        f"{arm}/{partition}/{name}": one["value"]
        for arm, partitions in metrics.items()
        for partition, own in partitions.items()
        for name, one in own.items()
    }


def _own_database(path: Path) -> str:
    """Its URI. A new one is made aside, since MLflow never recovers from being stopped while it makes its tables."""
    if not path.exists():
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder, replacing(path) as partial:
            MlflowClient(_sqlite_uri(fresh := Path(folder, path.name))).search_experiments()
            shutil.copyfile(fresh, partial)
    return _sqlite_uri(path)


def _sqlite_uri(path: Path) -> str:
    return f"sqlite:///{quote(path.as_posix(), safe='/: ')}"


class Tracker:
    """Reopens a study's runs by their stored ids when it resumes.

    MONAI's `MLFlowHandler` finds runs by name instead, and lets an environment variable redirect them.
    """

    def __init__(self, folder: StudyFolder, uri: str | None, record: Mapping[str, Any]) -> None:
        self.ids_path = folder.runs_path
        self.ids: dict[str, str] = read_json(self.ids_path) if self.ids_path.exists() else {}
        self.tags, self.name = run_tags(record), run_name(record)
        # Stored ids hold for one store and one set of settings. Both are hashed, since a URI may hold a password.
        self.scope = hashlib.sha256(f"{uri}{record['fingerprint']}".encode()).hexdigest()[:8]
        artifacts = None if uri else (folder.root / "mlruns").as_uri()
        try:
            self.client = MlflowClient(uri or _own_database(folder.root / "mlflow.db"))
            self.experiment = our_experiment(self.client, artifacts)
        except MlflowException as error:
            raise InputError(
                f"MLflow cannot be used: {error.message} Correct tracking_uri, or leave it out."
            ) from error

    @contextmanager
    def run(self, name: str, params: Mapping[str, Any], parent: str | None = None) -> Iterator[str]:
        """Yield the id of the run called `name`, and close it as finished, failed or killed."""
        key = f"{self.scope}/{name}"
        if key not in self.ids or not run_exists(self.client, self.ids[key]):
            tags = self.tags | ({"mlflow.parentRunId": parent} if parent else {})
            self.ids[key] = self.client.create_run(self.experiment, tags=tags, run_name=name).info.run_id
            write_json(self.ids_path, self.ids)
        run_id = self.ids[key]
        self.client.update_run(run_id, "RUNNING")
        log_params(self.client, run_id, params)
        try:
            yield run_id
        except BaseException as error:
            self.client.set_terminated(run_id, "KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED")
            raise
        self.client.set_terminated(run_id)

    def log(self, run_id: str, metrics: Mapping[str, float | None], step: int = 0) -> None:
        log_metrics(self.client, run_id, metrics, step)
