"""Options that several commands share."""

import json
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any


def add_columns(parser: ArgumentParser) -> None:
    parser.add_argument("--columns", type=json.loads, help="your column names, as in training")


def add_scoring(parser: ArgumentParser) -> None:
    add_columns(parser)
    add_device_and_rules(parser)


def add_device_and_rules(parser: ArgumentParser) -> None:
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    parser.add_argument("--rules", type=Path, help="MRI: a JSON file of your own categories and threshold")


def add_language_model(parser: ArgumentParser) -> None:
    parser.add_argument("--llm-url", help="an OpenAI-compatible endpoint to send text to; without it nothing is sent")
    parser.add_argument("--llm-model", help="the name of its model")


def language_model(options: Namespace) -> Any:
    if not (options.llm_url or options.llm_model):
        return None
    from monai_breast.serving.language_model import LanguageModel

    return LanguageModel(options.llm_url, options.llm_model)


def add_study_settings(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--config", type=Path, action="append", default=[], help="an overlay on train.json: your own, or paper.json"
    )
    add_columns(parser)
    parser.add_argument(
        "--set", type=_setting, action="append", default=[], metavar="NAME=VALUE", help="any setting of train.json"
    )


def early_faults(options: Namespace, bundle: str, **reading: Any) -> list[str]:
    """Read the manifest before the slow imports. A fault of the whole sheet is raised, and its rows' are returned."""
    from monai_breast.data.manifest import read_manifest

    settings = study_settings(options)
    if options.config or not isinstance(settings.get("columns", {}), dict):  # only MONAI can tell the columns then
        return []
    manifest = read_manifest(options.manifest, bundle, columns=settings.get("columns"), strict=False, **reading)
    return [line for _, line in manifest.problems]


def _setting(text: str) -> tuple[str, Any]:
    from fire.parser import DefaultParseValue  # as `monai.bundle run` reads it

    name, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"write NAME=VALUE, not {text!r}")
    return name, DefaultParseValue(value)


def study_settings(options: Namespace, *others: str) -> dict[str, Any]:
    """Overrides of train.json: from `--set`, and from the options that are named after settings."""
    return dict(options.set) | {name: value for name in ("columns", *others) if (value := getattr(options, name))}
