"""Show exactly what the network will see."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any

from monai_breast.bundle_paths import bundle_path
from monai_breast.cli.options import add_columns
from monai_breast.errors import refuse_all


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("bundle", help="baa_mil, cbm or cem")
    parser.add_argument("manifest", type=Path, help="CSV or Excel; labels are not needed")
    parser.add_argument("-o", "--output", type=Path, required=True, help="folder for index.html and preview.csv")
    parser.add_argument(
        "--config", type=Path, action="append", default=[], help="an overlay on train.json: your own, or paper.json"
    )
    add_columns(parser)
    parser.add_argument(
        "--set", type=_setting, action="append", default=[], metavar="NAME=VALUE", help="any setting of train.json"
    )


def _setting(text: str) -> tuple[str, Any]:
    from fire.parser import DefaultParseValue  # as `monai.bundle run` reads it

    name, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"write NAME=VALUE, not {text!r}")
    return name, DefaultParseValue(value)


def run(options: Namespace) -> None:
    bundle_path(options.bundle)  # a wrong name fails before the slow imports
    from monai_breast.study.preview import preview

    overrides = dict(options.set) | ({"columns": options.columns} if options.columns else {})
    problems = preview(options.bundle, options.manifest, options.output, options.config, overrides)
    print(options.output / "index.html")
    refuse_all("Images", problems)
