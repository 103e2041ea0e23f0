"""Arms: named sets of overrides, each applied to its own copy of the config."""

import logging
import re
from collections.abc import Collection, Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from monai.bundle import ConfigParser

from monai_breast.errors import InputError, refuse_all
from monai_breast.study.settings import check_names, read_json_words, references, resolve_settings

logger = logging.getLogger(__name__)
_DATASETS = {"train": "train", "validate": "validation"}  # each group's dataset, and the partition that it must read


@dataclass(frozen=True)
class Arm:
    """One arm's checked config, and the resolved values of its settings."""

    name: str
    config: dict[str, Any]
    settings: dict[str, Any]

    def parser(self, **values: Any) -> ConfigParser:
        """A fresh parser in which some ids have ready-made values."""
        return ConfigParser(deepcopy(self.config) | deepcopy(self.settings) | values)


def make_arms(config: dict[str, Any], from_command_line: Collection[str] = ()) -> list[Arm]:
    """Check a config, and apply each of its `arms`."""
    read_json_words(config)
    check_names(config)
    arms = config["arms"]
    if not isinstance(arms, dict) or not arms or not all(isinstance(overrides, dict) for overrides in arms.values()):
        raise InputError("""arms maps names to overrides, such as {"full": {}, "one_side": {"fusion": "single"}}.""")
    shared = _reach(config, {"cohort", "folds"}) | {"output_dir", "tracking_uri", "fold"}
    return [_arm(config, str(name), overrides, shared, from_command_line) for name, overrides in arms.items()]


def _arm(
    config: dict[str, Any], name: str, overrides: Mapping[str, Any], shared: set[str], typed: Collection[str]
) -> Arm:
    parser, problems = ConfigParser(deepcopy(config) | {"arms": {name: {}}}), []
    if not re.fullmatch(r"[a-z0-9][a-z0-9_.-]{0,60}", name):
        problems.append("name it with lower-case letters, digits, '_', '.' and '-'.")
    for place, value in overrides.items():
        place = place.replace("#", "::")
        if place.split("::")[0] in shared:
            problems.append(f"{place!r} is the same for all arms, so that they can be compared. Set it for the study.")
        if any(f"{one}::".startswith(f"{place}::") for one in typed):
            logger.warning("Arm %s replaces the command line's %s with %r.", name, place, value)
        try:
            parser[place] = deepcopy(value)
        except (KeyError, IndexError, ValueError):
            problems.append(f"{place!r} is not in the config.")
    for group, partition in _DATASETS.items():
        if parser.get(f"{group}::dataset::data") != f"$@partitions['{partition}']":
            problems.append(f"{group}#dataset#data would bypass the folds. Use --manifest and --splits.")
    refuse_all(f"Arm {name!r}", problems)
    if overrides:
        check_names(parser.get() | {"arms": config["arms"]})
    return Arm(name, parser.get(), resolve_settings(ConfigParser(deepcopy(parser.get()))))


def _reach(config: Mapping[str, Any], names: set[str]) -> set[str]:
    """Top-level ids, with all that they refer to."""
    wider = names | {name.split("::")[0] for name in references([config.get(name) for name in names])}
    return names if wider == names else _reach(config, wider)
