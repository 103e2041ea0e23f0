"""List every problem of a manifest and its images, and look for duplicates and shortcuts."""

import json
import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from monai_breast.bundle_paths import bundle_path
from monai_breast.cli.options import add_study_settings, early_faults, study_settings
from monai_breast.errors import refuse_all


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("bundle", help="baa_mil, cbm or cem")
    parser.add_argument("manifest", type=Path, help="CSV or Excel")
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("check"), help="folder for the page; check by default"
    )
    parser.add_argument("--labels", type=json.loads, help="your label words, as in training")
    parser.add_argument("--covariates", help="other columns to try as shortcuts, such as age,site")
    parser.add_argument("--exclusions", type=os.path.abspath, help="a sheet of the cases to leave out, with reasons")
    add_study_settings(parser)


def run(options: Namespace) -> None:
    bundle_path(options.bundle)  # a wrong name fails before the slow imports
    if faults := early_faults(options, options.bundle, labelled=False):
        print(f"{options.manifest.name}, {faults[0]}\nThe full list follows once the images are checked.", flush=True)
    from monai_breast.study.check import check

    overrides = study_settings(options, "labels", "covariates", "exclusions")
    checked = check(options.bundle, options.manifest, options.output, options.config, overrides)
    print(*checked.summary, options.output / "index.html", sep="\n")
    refuse_all(options.manifest.name, checked.problems + checked.shortcuts)
    print("Nothing would stop a study.")
