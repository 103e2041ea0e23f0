"""Arms: named sets of overrides, each applied to its own copy of the config."""

import logging
import re
from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser

from monai_breast.bundle_paths import bundle_path
from monai_breast.errors import InputError, refuse_all, suggest
from monai_breast.study.settings import check_names, read_json_words, references, resolve_settings

logger = logging.getLogger(__name__)
# The wiring on which the folds, and the report's account of them, depend.
_PINNED = {
    "train::dataset::data": "$@partitions['train']",
    "validate::dataset::data": "$@partitions['validation']",
    "partitions": "$@folds[str(@fold)].partition(@cohort.cases)",
    "cohort::shuffle_labels": "@shuffle_labels",
    "folds::protocol": "@protocol",
    "folds::count": "@fold_count",
    "folds::validation_share": "@validation_share",
    "folds::seed": "@seed",
    "train_fold::threshold_from": "$'train' if @protocol == 'optimistic' else 'validation'",
}


@dataclass(frozen=True)
class Arm:
    """One arm's checked config, the resolved values of its settings, and what it or the command line overrode."""

    name: str
    config: dict[str, Any]
    settings: dict[str, Any]
    overrides: dict[str, Any]

    def parser(self, **values: Any) -> ConfigParser:
        """A fresh parser in which some ids have ready-made values."""
        return ConfigParser(deepcopy(self.config) | deepcopy(self.settings) | values)


def make_arms(config: dict[str, Any], from_command_line: Collection[str] = ()) -> list[Arm]:
    """Check a config, and apply each of its `arms`."""
    if "save_execute_config" in config:  # which MONAI's option adds
        raise InputError("Leave out --tracking: a study logs to MLflow by itself. For a server, use --tracking_uri.")
    read_json_words(config)
    check_names(config)
    arms = config["arms"]
    if not isinstance(arms, dict) or not arms or not all(isinstance(overrides, dict) for overrides in arms.values()):
        raise InputError("""arms maps names to overrides, such as {"full": {}, "one_side": {"fusion": "single"}}.""")
    shared = _reach(config, {"cohort", "folds"}) | {"output_dir", "tracking_uri", "cluster", "fold", "only_arms"}
    starts = tuple(resolve_settings(ConfigParser(deepcopy(config)))["only_arms"])
    names = {str(name): overrides for name, overrides in arms.items()}
    unknown = [start for start in starts if not any(name.startswith(start) for name in names)]
    refuse_all("only_arms", [f"no arm's name starts with {start!r}. {suggest(start, names)}" for start in unknown])
    return [
        _arm(config, name, names[name], shared, from_command_line) for name in names if name.startswith(starts or "")
    ]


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
    problems += [
        f"changing {place.replace('::', '#')} would bypass the folds or their record. Use the study's settings."
        for place, wiring in _PINNED.items()
        if parser.get(place) != wiring
    ]
    refuse_all(f"Arm {name!r}", problems)
    if overrides:
        check_names(parser.get() | {"arms": config["arms"]})
    changed = {place.replace("#", "::"): parser.get(place) for place in (*sorted(typed), *overrides) if place in parser}
    return Arm(name, parser.get(), resolve_settings(ConfigParser(deepcopy(parser.get()))), changed)


def _reach(config: Mapping[str, Any], names: set[str]) -> set[str]:
    """Top-level ids, with all that they refer to."""
    wider = names | {name.split("::")[0] for name in references([config.get(name) for name in names])}
    return names if wider == names else _reach(config, wider)


def config_files(bundle: str, overlays: Sequence[Path | str]) -> list[str]:
    """`train.json` and its overlays, of which the bundle's own can be given by name."""
    configs = bundle_path(bundle) / "configs"
    return list(map(str, [configs / "train.json", *(one if Path(one).exists() else configs / one for one in overlays)]))


def first_arm(bundle: str, overlays: Sequence[Path | str], overrides: Mapping[str, Any]) -> Arm:
    parser = ConfigParser()
    try:
        parser.read_config(config_files(bundle, overlays))
        parser.read_meta(str(bundle_path(bundle) / "configs" / "metadata.json"))
        parser.update(dict(overrides))
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"The config cannot be read: {error}") from error
    parser.resolve_macro_and_relative_ids()
    return make_arms(parser.get())[0]
