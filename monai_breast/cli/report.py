"""Rebuild a study's report from its stored predictions."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("study", type=Path, help="the study's folder")


def run(options: Namespace) -> None:
    from monai_breast.data.study_folder import StudyFolder
    from monai_breast.reports.study_report import write_report

    folder = StudyFolder(options.study)
    write_report(folder)
    print(folder.report_path)
