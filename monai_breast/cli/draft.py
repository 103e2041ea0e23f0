"""Join an index to your label sheet, and draft a bundle's manifest."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from monai_breast.bundle_paths import bundle_path
from monai_breast.cli.options import add_columns


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("bundle", help="baa_mil, cbm or cem")
    parser.add_argument("index", type=Path, help="the table that index wrote, with any roles corrected")
    parser.add_argument("sheet", type=Path, help="your labels, as CSV or Excel")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the manifest, a new CSV file")
    add_columns(parser)
    parser.add_argument("--labels", type=json.loads, help="your label words, as in training")
    parser.add_argument("--covariates", default="", help="other columns to copy, such as age,site")
    parser.add_argument("--worksheet", help="its name, if several fit")


def run(options: Namespace) -> None:
    bundle_path(options.bundle)
    from monai_breast.data.intake.draft import write_draft

    covariates = [name.strip() for name in options.covariates.split(",") if name.strip()]
    names = {name: getattr(options, name) for name in ("columns", "labels", "worksheet")} | {"covariates": covariates}
    print(write_draft(options.bundle, options.index, options.sheet, options.output, **names))
