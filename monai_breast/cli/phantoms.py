"""Write a synthetic cohort with its manifest, to try the other commands on."""

from argparse import ArgumentParser, Namespace
from importlib import import_module
from pathlib import Path

from monai_breast.errors import InputError

_MODULES = {"baa_mil": "chest_ct", "cbm": "breast_mri", "cem": "mammograms"}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("bundle", choices=_MODULES)
    parser.add_argument("-o", "--output", type=Path, required=True, help="the folder to put the cohort's folder in")
    parser.add_argument("--patients", type=int, default=100, help="100 by default")


def run(options: Namespace) -> None:
    if not 8 <= options.patients <= 20_000:
        raise InputError("--patients must be from 8 to 20,000.")
    module = import_module(f"monai_breast.phantoms.{_MODULES[options.bundle]}")
    print(module.write_cohort(options.output, options.patients))
