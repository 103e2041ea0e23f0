"""Put an exported model in the MLflow registry that MLFLOW_TRACKING_URI names, or else in mlflow.db here."""

from argparse import ArgumentParser, Namespace

from monai_breast.serving.model_source import local_model


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", help="the folder that export wrote, or cem")
    parser.add_argument("--name", required=True, help="of the registered model; each call adds a version")
    parser.add_argument("--alias", default="champion", help="to point at the new version (default: champion)")


def run(options: Namespace) -> None:
    with local_model(options.model) as model:
        from monai_breast.serving.registry import register

        print(register(model, options.name, options.alias))
