"""This package's code and requirements, for a model that runs where it is not installed."""

import shutil
from importlib.metadata import requires, version
from pathlib import Path

from packaging.requirements import Requirement

import monai_breast


def copy_code(folder: Path) -> Path:
    """The package is on no index, so a requirement of its name could fetch a stranger's."""
    source = Path(monai_breast.__file__).parent
    return shutil.copytree(source, folder / source.name, ignore=shutil.ignore_patterns("__pycache__", "bundles"))


def pinned_requirements() -> list[str]:
    """At the installed versions, without local labels such as `+cpu`, which no index has."""
    return [f"{one.name}=={version(one.name).partition('+')[0]}" for one in _requirements() if not one.marker]


def extra_requirements(extra: str) -> list[str]:
    """As on Linux, which containers run."""
    chosen = {"extra": extra, "sys_platform": "linux"}
    return [f"{one.name}{one.specifier}" for one in _requirements() if one.marker and one.marker.evaluate(chosen)]


def _requirements() -> list[Requirement]:
    return list(map(Requirement, requires("monai-breast") or ()))
