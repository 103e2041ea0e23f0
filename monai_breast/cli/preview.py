"""Show exactly what the network will see."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from monai_breast.bundle_paths import bundle_path
from monai_breast.cli.options import add_study_settings, early_faults, study_settings
from monai_breast.errors import refuse_all


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("bundle", help="baa_mil, cbm or cem")
    parser.add_argument("manifest", type=Path, help="CSV or Excel; labels are not needed")
    parser.add_argument("-o", "--output", type=Path, required=True, help="folder for index.html and preview.csv")
    add_study_settings(parser)


def run(options: Namespace) -> None:
    bundle_path(options.bundle)  # a wrong name fails before the slow imports
    early_faults(options, options.bundle, labelled=False)
    from monai_breast.study.preview import preview

    overrides = study_settings(options)
    problems = preview(options.bundle, options.manifest, options.output, options.config, overrides)
    print(options.output / "index.html")
    refuse_all("Images", problems)
