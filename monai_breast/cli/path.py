"""Print the folder of an installed bundle."""

from argparse import ArgumentParser, Namespace

from monai_breast.bundle_paths import bundle_path


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("bundle", help="baa_mil, cbm or cem")


def run(options: Namespace) -> None:
    print(bundle_path(options.bundle))
