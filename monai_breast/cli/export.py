"""Write one arm's fold ensemble as a self-contained MONAI bundle."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("study", type=Path, help="a finished study's folder")
    parser.add_argument("-o", "--output", type=Path, required=True, help="a new folder for the model")
    parser.add_argument("--arm", help="needed if the study has several")


def run(options: Namespace) -> None:
    from monai_breast.data.study_folder import StudyFolder

    StudyFolder(options.study).record()  # a wrong folder fails before the slow imports
    from monai_breast.serving.export import export

    export(options.study, options.output, options.arm)
    print(options.output)
