"""The inference config, copied from what the folds executed. Nobody retypes the preprocessing or the network."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from types import SimpleNamespace
from typing import Any

from monai.bundle import ConfigComponent, ConfigParser

from monai_breast.errors import InputError
from monai_breast.study.settings import walk

_PARTS = {
    "transforms": "validate::preprocessing::transforms",
    "network": "network_def",
    "collate": "validate::dataloader::collate_fn",
    "prepare_batch": "validate::evaluator::prepare_batch",
    "inferer": "validate::inferer",
    "explain": "train_fold::explain",
}
_COPIED = ("collate", "prepare_batch", "inferer", "explain", "exam_context")
FROZEN_IDS = ("preprocessing", "member_preprocessing", "network_def", *_COPIED)


def freeze_fold(config: Mapping[str, Any], fitted: Mapping[str, Any], *, synthetic: bool) -> dict[str, Any]:
    """The parts of a fold's config that prediction needs, with every reference and expression replaced by its value.

    MONAI does the resolving. Each component is first turned into a call of `dict`, to be described and not built.
    """
    config = deepcopy(dict(config))
    config["train_fold"]["explain"].pop("network")
    config["train_fold"]["explain"]["_mode_"] = "callable"
    for _, part in list(walk(config)):
        if ConfigComponent.is_instantiable(part):
            if str(part["_target_"]).endswith(".PretrainedEncoder"):
                part.update(pretrained=False, weights=None)
            part.update({"_target_": "builtins.dict", "_described_": (part["_target_"], part.pop("_mode_", None))})
    values = {"fitted": dict.fromkeys(config["fitted"]) | dict(fitted), "bfloat16": False}
    parser = ConfigParser(config | values | {"cohort": SimpleNamespace(synthetic=synthetic)})
    parts = _PARTS | ({"exam_context": "train_fold::context"} if "context" in config["train_fold"] else {})
    return {name: _literal(parser.get_parsed_content(place, lazy=True), place) for name, place in parts.items()}


def ensemble_config(folds: Sequence[Mapping[str, Any]], **ensemble: Any) -> dict[str, Any]:
    """Join frozen folds in a `FoldEnsemble`. The steps before the first fitted one are listed, and run, once."""
    steps = list(zip(*(fold["transforms"] for fold in folds), strict=True))
    shared = next((index for index, own in enumerate(steps) if any(one != own[0] for one in own)), len(steps))
    return {
        "preprocessing": _compose(folds[0]["transforms"][:shared]),
        "member_preprocessing": [_compose(fold["transforms"][shared:]) for fold in folds],
        "network_def": {
            "_target_": "monai_breast.networks.ensemble.FoldEnsemble",
            "modules": [fold["network"] for fold in folds],
            "inferer": deepcopy(folds[0]["inferer"]),
            **ensemble,
        },
        **{name: folds[0][name] for name in _COPIED if folds[0].get(name)},
    }


def _compose(transforms: list[Any]) -> dict[str, Any]:
    return {"_target_": "monai.transforms.Compose", "transforms": transforms}


def _literal(value: Any, place: str) -> Any:
    if isinstance(value, dict):
        target, mode = value.get("_described_", (None, None))
        arguments = {name: _literal(one, f"{place}::{name}") for name, one in value.items() if name != "_described_"}
        return {name: one for name, one in (("_target_", target), ("_mode_", mode)) if one} | arguments
    if isinstance(value, list | tuple):
        return [_literal(one, f"{place}::{index}") for index, one in enumerate(value)]
    if callable(value) and getattr(value, "__qualname__", "<").isidentifier():
        return {"_target_": f"{value.__module__}.{value.__qualname__}", "_mode_": "callable"}
    if value is None or isinstance(value, int | float) or (isinstance(value, str) and not set(value) & set("/\\")):
        return value
    raise InputError(
        f"{place.replace('::', '#')} is a path or an object, which a self-contained model cannot hold. "
        "Give it in the study as plain values, or as a component with a _target_."
    )
