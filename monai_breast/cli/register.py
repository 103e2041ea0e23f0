"""Put an exported model in the MLflow registry that MLFLOW_TRACKING_URI names, or else in mlflow.db here."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from monai_breast.data.model_folder import ModelFolder


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="the folder that export wrote")
    parser.add_argument("--name", required=True, help="of the registered model; each call adds a version")
    parser.add_argument("--alias", default="champion", help="to point at the new version (default: champion)")


def run(options: Namespace) -> None:
    ModelFolder(options.model).record()  # a wrong folder fails before the slow imports
    from monai_breast.serving.registry import register

    print(register(options.model, options.name, options.alias))
