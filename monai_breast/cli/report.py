"""Rebuild a study's report from its stored predictions."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from monai_breast.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("study", type=Path, help="the study's folder")
    parser.add_argument("--prevalence", type=float, help="for the predictive values, such as 0.05")


def run(options: Namespace) -> None:
    from monai_breast.data.study_folder import StudyFolder
    from monai_breast.reports.study_report import write_report

    if options.prevalence is not None and not 0 < options.prevalence < 1:
        raise InputError("--prevalence lies between 0 and 1, as 0.05 does.")
    folder = StudyFolder(options.study)
    write_report(folder, options.prevalence)
    print(folder.report_path)
