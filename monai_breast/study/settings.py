"""Catching the mistakes that MONAI lets through: misspelt names, wrong types and `false` read as true."""

import inspect
from collections.abc import Iterator, Mapping
from pathlib import Path
from pydoc import locate
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from monai.bundle import ComponentLocator, ConfigComponent, ConfigParser, ReferenceResolver

from monai_breast.data.model_folder import SHIPPED, is_registered
from monai_breast.errors import InputError, input_error_behind, refuse_all, suggest

_ENTRY_POINTS = {"_meta_", "imports", "initialize", "finalize", "run", "fit", "arms", "preflight", "train_fold"}
_ENTRY_POINTS |= {"bundle_root", "dataset_dir"}  # which MONAI's own tools look for
_ENTRY_POINTS |= {"title", "report_context"}  # in place of the metadata's
_GROUPS = ("train", "validate", "fitted")
_WORDS = {"true": True, "false": False, "null": None}


def declared_settings(config: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """The JSON Schema of each setting, from the bundle's metadata."""
    if "settings" not in config.get("_meta_", {}):
        raise InputError("The bundle's metadata.json must lie beside the config, or be given as --meta_file.")
    return config["_meta_"]["settings"]


def walk(config: Any, place: str = "") -> Iterator[tuple[str, Any]]:
    """Every part of a config, with its id."""
    yield place, config
    if isinstance(config, dict | list):
        for _, inner, value in ReferenceResolver.iter_subconfigs(place, config):
            yield from walk(value, inner)


def references(config: Any) -> set[str]:
    return {
        name for _, part in walk(config) if isinstance(part, str) for name in ReferenceResolver.match_refs_pattern(part)
    }


def read_json_words(config: dict[str, Any]) -> None:
    """The command line parses Python, so it leaves `true`, `false` and `null` as text, even inside lists."""
    parser = ConfigParser(config)
    for place, part in list(walk(config)):
        if isinstance(part, str) and part.lower() in _WORDS and not place.startswith("_meta_"):
            parser[place] = _WORDS[part.lower()]


def check_names(config: dict[str, Any]) -> None:
    """Refuse ids that nothing uses, and arguments that their component does not take."""
    used = references(config)
    ids = {*config, *(f"{group}::{name}" for group in _GROUPS for name in config.get(group, ()))}
    valid = {name for name in ids if any(f"{other}::".startswith(f"{name}::") for other in used)}
    valid |= {*declared_settings(config), *_ENTRY_POINTS}
    problems = [f"{name!r} is not a setting. {suggest(name, valid)}" for name in sorted(ids - valid)]
    locator = ComponentLocator()
    for place, part in walk({name: value for name, value in config.items() if name != "arms"}):
        if ConfigComponent.is_instantiable(part):
            component = ConfigComponent(part, locator=locator)
            target = locate(component.resolve_module_name())
            if target is None:
                problems.append(f"{place}: there is no {part['_target_']}.")
            elif (taken := _arguments(target)) is not None:
                problems += _argument_problems(place, component.resolve_args(), taken)
    refuse_all("Settings", [problem.replace("::", "#") for problem in problems])


def _argument_problems(place: str, given: Mapping[str, Any], taken: Mapping[str, Any]) -> Iterator[str]:
    for name, value in given.items():
        if name not in taken:
            yield f"{place} has no argument {name!r}. {suggest(name, taken)}"
        elif isinstance(taken[name], int | float) and isinstance(value, str) and not value.startswith(("$", "@")):
            yield f"{place}::{name} takes a value such as {taken[name]!r}, not {value!r}."


def _arguments(target: Any) -> dict[str, Any] | None:
    """A callable's keywords with their defaults, following `**kwargs` up its base classes; None if any will do."""
    defaults: dict[str, Any] = {}
    bases: Any = getattr(target, "__mro__", ())[:-1]
    for function in [base.__init__ for base in bases] or [target]:
        try:
            parameters = inspect.signature(function).parameters
        except (TypeError, ValueError):  # built into the interpreter
            return None
        defaults = {name: one.default for name, one in parameters.items() if name not in ("self", "kwargs")} | defaults
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
            return defaults
    return None


def resolve_settings(parser: ConfigParser) -> dict[str, Any]:
    """The value of every setting, checked against its schema, with paths made absolute."""
    values, problems = {}, []
    for name, schema in declared_settings(parser.get()).items():
        value = _evaluated(parser, name)
        value = list(value) if isinstance(value, tuple) else str(value) if isinstance(value, Path) else value
        if schema.get("items") == {"type": "string"} and isinstance(value, str | int | list):
            value = [str(part).strip() for part in (value if isinstance(value, list) else str(value).split(","))]
        if schema.get("type") == "integer" and isinstance(value, float) and value.is_integer():
            value = int(value)
        named_model = name == "model" and (value == SHIPPED or is_registered(value))
        is_path = schema.get("format") == "path" and not named_model
        if error := best_match(Draft202012Validator(schema).iter_errors(value)):
            hint = suggest(str(value), schema["enum"]) if "enum" in schema else schema["description"]
            hint = "Start a name that looks like a number with ./" if is_path and type(value) in (int, float) else hint
            problems.append(f"{name}: {error.message}. {hint}")
        elif is_path and value is not None:
            value = Path(value.replace("::", "#")).expanduser().resolve()  # MONAI rewrites every '#'
        values[name] = value
    refuse_all("Settings", problems)
    return values


def _evaluated(parser: ConfigParser, name: str) -> Any:
    try:
        return parser.get_parsed_content(name)
    except (RuntimeError, ValueError, KeyError, SyntaxError) as error:
        failure = f"{name} is read as MONAI's expression or reference, and fails ({error.__cause__ or error})."
        raise input_error_behind(error) or InputError(f"{failure} If it is a path, start it with ./") from error
