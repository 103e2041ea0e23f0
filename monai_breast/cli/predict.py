"""Score new cases with an exported model."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from monai_breast.data.model_folder import ModelFolder


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="the folder that export wrote")
    parser.add_argument("inputs", type=Path, nargs="+", metavar="INPUT", help="one manifest, or images and folders")
    parser.add_argument("-o", "--output", type=Path, required=True, help="folder for predictions.csv and the pages")
    parser.add_argument("--columns", type=json.loads, help="your column names, as in training")
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")


def run(options: Namespace) -> None:
    ModelFolder(options.model).record()  # a wrong folder fails before the slow imports
    from monai_breast.serving.predict import predict

    print(predict(options.model, options.inputs, options.output, columns=options.columns, device=options.device))
