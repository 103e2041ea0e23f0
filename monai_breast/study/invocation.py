"""The one unofficial step: MONAI gives a component no handle on its config, so we look for it on the call stack."""

import inspect
from collections.abc import Iterator
from copy import deepcopy
from types import FrameType
from typing import Any

from monai.bundle import ConfigParser

from monai_breast.errors import InputError


def calling_config() -> tuple[dict[str, Any], set[str]]:
    """A copy of the uninstantiated config that is being run, and the ids that the command line overrode in it."""
    parsers = (frame.f_locals.get("self") for frame in _callers())
    parser = next((owner for owner in parsers if isinstance(owner, ConfigParser)), None)
    if parser is None:
        raise InputError("A study starts from a config: python -m monai.bundle run --config_file .../train.json")
    commands = (frame.f_locals for frame in _callers() if frame.f_globals.get("__name__") == "monai.bundle.scripts")
    overrides: dict[str, Any] = next((names["override"] for names in commands if "override" in names), {})
    return deepcopy(parser.get()), {name.replace("#", "::") for name in overrides}


def _callers() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        yield frame
