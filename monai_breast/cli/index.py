"""Inventory a PACS export: one row a series, with its proposed role."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="the export, nested in any way")
    parser.add_argument("-o", "--output", type=Path, required=True, help="a new CSV file")
    parser.add_argument("--names", action="store_true", help="also list patients' names and birth dates")


def run(options: Namespace) -> None:
    from monai_breast.data.intake.index import write_index

    print(write_index(options.folder, options.output, names=options.names))
