"""Exported models in MLflow's registry: the one that `MLFLOW_TRACKING_URI` names, or else `mlflow.db` here."""

import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import SQLAlchemyError

from monai_breast.data.model_folder import ModelFolder
from monai_breast.errors import InputError
from monai_breast.reports.tables import bracketed
from monai_breast.serving import pyfunc
from monai_breast.serving.code_copy import copy_code, pinned_requirements
from monai_breast.serving.predictor import Predictor
from monai_breast.study.tracking import (
    flat_metrics,
    log_metrics,
    log_params,
    our_experiment,
    run_exists,
    run_name,
    run_tags,
)

_FOLDER = "model"


def register(model: Path, name: str, alias: str = "champion") -> str:
    """Add a version, move the alias to it, and return a line that says so."""
    if not re.fullmatch(r"\w[\w.-]*", name, re.ASCII):
        raise InputError(f"The name {name!r} is part of a URI, so it takes only letters, digits, '_', '-' and '.'.")
    if not re.fullmatch(r"(?!(latest|v\d+)$)[\w-]{1,255}", alias, re.ASCII | re.IGNORECASE):
        raise InputError(
            f"The alias {alias!r} takes only letters, digits, '_' and '-', and is not 'latest' or as 'v2'."
        )
    record, folder = Predictor(model, "cpu").record, ModelFolder(model)  # one that does not load is never registered
    tags = run_tags(record) | {"model": record["version"], "study_run": record.get("study_run") or "unknown"}
    with _explained(f"{name} cannot be registered"), TemporaryDirectory() as temporary:
        client = mlflow.MlflowClient()
        run = _study_run(client, record, tags)
        folder.copy_to(Path(temporary, _FOLDER))
        logged = mlflow.initialize_logged_model(
            name.replace(".", "_"), run.info.run_id, tags, experiment_id=run.info.experiment_id
        )
        warnings.filterwarnings("ignore", ".*An input example was not provided")  # it would name a patient's files
        mlflow.pyfunc.save_model(
            saved := Path(temporary, "saved"),
            loader_module=pyfunc.__name__,
            data_path=Path(temporary, _FOLDER),
            code_paths=[str(copy_code(Path(temporary)))],
            pip_requirements=pinned_requirements(),
            signature=pyfunc.signature(record["bundle"]),
            metadata={key: record[key] for key in ("bundle", "marks", "threshold", "version")},
        )
        client.log_model_artifacts(logged.model_id, str(saved))
        client.finalize_logged_model(logged.model_id, "READY")
        if not client.search_registered_models(f"name = '{name}'"):
            client.create_registered_model(name)
        marks = bracketed(record["marks"])
        added = client.create_model_version(
            name,
            logged.model_uri,
            run.info.run_id,
            tags,
            description=f"{record['title']}{marks}. For research only.",
            model_id=logged.model_id,
        )
        client.set_registered_model_alias(name, alias, added.version)
    return f"models:/{name}@{alias} is version {added.version}.{marks}"


@contextmanager
def fetched(uri: str) -> Iterator[Path]:
    """A registered model's exported folder, for as long as the block lasts. The code stored with it is not run."""
    with TemporaryDirectory() as temporary:
        if not (mlflow.is_tracking_uri_set() or Path("mlflow.db").exists()):  # MLflow would make an empty one
            raise InputError(f"{uri} cannot be fetched: there is no mlflow.db here. Set MLFLOW_TRACKING_URI.")
        with _explained(f"{uri} cannot be fetched"):
            root = Path(mlflow.artifacts.download_artifacts(uri, dst_path=temporary), "data", _FOLDER)
        if not root.is_dir():
            raise InputError(f"{uri} has no exported model: its files were moved, or `register` did not add it.")
        yield root


def _study_run(client: mlflow.MlflowClient, record: Mapping[str, Any], tags: dict[str, str]) -> mlflow.entities.Run:
    """The study's own run. If that is in another store, a new one has the model's settings and results."""
    if run_exists(client, tags["study_run"]):
        return client.get_run(tags["study_run"])
    run = client.create_run(our_experiment(client), tags=tags, run_name=run_name(record))
    log_params(client, run.info.run_id, record["settings"])
    log_metrics(client, run.info.run_id, flat_metrics({record["arm"]: record["results"]}))
    client.set_terminated(run.info.run_id)
    return run


@contextmanager
def _explained(failure: str) -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        raise InputError(f"{failure}: {error.message.rstrip('.')}. Check the name, and MLFLOW_TRACKING_URI.") from error
    except SQLAlchemyError as error:
        raise InputError(f"{failure}: MLFLOW_TRACKING_URI names no database that can be opened.") from error
