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


def requirements(extra: str = "") -> list[Requirement]:
    """The package's own, and those of an extra."""
    listed = map(Requirement, requires("monai-breast") or ())
    return [one for one in listed if not one.marker or one.marker.evaluate({"extra": extra})]


def pinned_requirements() -> list[str]:
    """At the installed versions, without local labels such as `+cpu`, which no index has."""
    return [f"{one.name}=={version(one.name).partition('+')[0]}" for one in requirements()]
