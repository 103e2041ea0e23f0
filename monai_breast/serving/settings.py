"""The settings of the configs that run a frozen model."""

from collections.abc import Collection, Mapping
from typing import Any

from monai.bundle import ConfigParser

from monai_breast.errors import refuse_all, suggest
from monai_breast.study.invocation import calling_config
from monai_breast.study.settings import read_json_words, resolve_settings

PATH = {"type": ["string", "null"], "format": "path", "minLength": 1}
SHARED_SETTINGS: dict[str, dict[str, Any]] = {
    "manifest": PATH | {"type": "string", "description": "Give --manifest a sheet of the cases to score."},
    "output_dir": PATH | {"type": "string", "description": "The folder for the results."},
    "columns": {"type": "object", "additionalProperties": {"type": "string"}, "description": "Ours, each with yours."},
    "device": {"type": "string", "description": "auto, cpu, cuda or cuda:N."},
}


def calling_settings(schemas: Mapping[str, Any], fixed: Collection[str] = ()) -> dict[str, Any]:
    """Those of the config that is being run, checked. It may also hold the `fixed` ids, but not override them."""
    config, typed = calling_config()
    read_json_words(config)
    unknown = ((config.keys() - {"_meta_", "run", *fixed}) | typed) - schemas.keys()
    refuse_all("Settings", [f"{name!r} is not a setting. {suggest(name, schemas)}" for name in sorted(unknown)])
    given: dict[str, Any] = {name: config.get(name) for name in schemas}
    return resolve_settings(ConfigParser(given | {"_meta_": {"settings": schemas}}))
