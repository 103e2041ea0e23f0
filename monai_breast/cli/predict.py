"""Score new cases with an exported model."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from monai_breast.cli.options import add_language_model, add_scoring, language_model
from monai_breast.serving.model_source import local_model


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", help="the folder that export wrote, a models:/ URI, or cem for the shipped model")
    parser.add_argument("inputs", type=Path, nargs="+", metavar="INPUT", help="one manifest, or images and folders")
    parser.add_argument("-o", "--output", type=Path, required=True, help="folder for predictions.csv and the pages")
    add_scoring(parser)
    parser.add_argument(
        "--corrections", type=Path, nargs="+", help="MRI: files that lesions' pages saved, or their folder"
    )
    add_language_model(parser)


def run(options: Namespace) -> None:
    with local_model(options.model) as model:
        from monai_breast.serving.inputs import read_inputs

        inputs = read_inputs(model, options.inputs, options.columns)
        from monai_breast.serving.predict import predict

        settings = {name: getattr(options, name) for name in ("device", "rules", "corrections")}
        narrator = language_model(options)
        print(predict(model, inputs, options.output, narrate=narrator and narrator.narrate, **settings))
