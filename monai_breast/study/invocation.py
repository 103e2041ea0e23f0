"""The one unofficial step: MONAI gives a component no handle on its config, so we look for it on the call stack."""

import inspect
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from types import FrameType
from typing import Any, TypeVar

from monai.bundle import ConfigParser, ConfigWorkflow

from monai_breast.errors import InputError

Caller = TypeVar("Caller")


def calling_config() -> tuple[dict[str, Any], set[str]]:
    """A copy of the uninstantiated config that is being run, and the ids that the command line overrode in it."""
    parser = _calling(ConfigParser)
    commands = (frame.f_locals for frame in _callers() if frame.f_globals.get("__name__") == "monai.bundle.scripts")
    overrides: dict[str, Any] = next((names["override"] for names in commands if "override" in names), {})
    return deepcopy(parser.get()), {name.replace("#", "::") for name in overrides}


def calling_bundle() -> Path:
    """The folder of the bundle that is being run. In a config, `.` would be the working directory."""
    return _calling(ConfigWorkflow).config_root_path.resolve().parent


def _calling(kind: type[Caller]) -> Caller:
    for frame in _callers():
        if isinstance(owner := frame.f_locals.get("self"), kind):
            return owner
    raise InputError("This starts from a config: python -m monai.bundle run --config_file ...")


def _callers() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        yield frame
