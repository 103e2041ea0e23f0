"""The columns of each bundle's manifest."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from monai_breast.data.sheets import plain_name
from monai_breast.errors import InputError

ANTERIOR_EDGES = ("top", "right", "bottom", "left")
_MAX_SLICE_NUMBER = 100_000
_UNKNOWN: dict[str, str | None] = dict.fromkeys(("", "na", "unknown"))
_SIDES = _UNKNOWN | dict.fromkeys(("l", "left", "lt"), "L") | dict.fromkeys(("r", "right", "rt"), "R")
_VIEWS = _UNKNOWN | dict.fromkeys(("ml", "lm"))
_VIEWS |= dict.fromkeys(("cc", "lcc", "rcc", "xccl", "xccm", "craniocaudal"), "CC")
_VIEWS |= dict.fromkeys(("mlo", "lmlo", "rmlo", "mediolateraloblique"), "MLO")


@dataclass(frozen=True)
class Layout:
    """What a bundle reads beside the common columns.

    Attributes:
        files: Required columns that hold paths.
        options: Optional columns, each with the function that reads a filled cell or raises `InputError`.
        optional_files: Optional columns that hold paths.
        bags: Whether a case may have several rows, and is by default a patient. Otherwise each row is a case.
    """

    files: tuple[str, ...]
    options: Mapping[str, Callable[[str], Any]]
    optional_files: tuple[str, ...] = ()
    bags: bool = True

    @property
    def paths(self) -> tuple[str, ...]:
        return (*self.files, *self.optional_files)


def parse_slices(cell: str) -> list[int]:
    """Slice numbers such as `12 14 20-23`; ranges include both ends."""
    numbers: set[int] = set()
    for part in re.split(r"[\s,;]+", re.sub(r"\s*[-\u2013]\s*", "-", cell.strip("[]() ,;"))):
        match = re.fullmatch(r"(\d{1,9})(?:\.0|-(\d{1,9}))?", part)
        ends = [int(end) for end in match.groups() if end] if match else []
        if not ends or max(ends) > _MAX_SLICE_NUMBER:
            raise InputError(
                f"slices {cell!r} is not a list such as '12 14 20-23'. If it became a date, format the cell as text."
            )
        numbers.update(range(min(ends), max(ends) + 1))
    return sorted(numbers)


def parse_anterior(cell: str) -> str:
    if cell.lower() not in ANTERIOR_EDGES:
        raise InputError(f"anterior {cell!r} is none of {', '.join(ANTERIOR_EDGES)}.")
    return cell.lower()


def parse_side(cell: str) -> str | None:
    if plain_name(cell) not in _SIDES:
        raise InputError(f"side {cell!r} is neither L nor R.")
    return _SIDES[plain_name(cell)]


def parse_view(cell: str) -> str | None:
    """`CC` or `MLO`. Lateral views, which may or may not show the muscle, count as unknown."""
    if plain_name(cell) not in _VIEWS:
        raise InputError(f"view {cell!r} is neither CC nor MLO. Leave it blank for any other view.")
    return _VIEWS[plain_name(cell)]


LAYOUTS = {
    "baa_mil": Layout(("image",), {"slices": parse_slices, "series": str, "anterior": parse_anterior}),
    "cem": Layout(("image",), {"side": parse_side, "view": parse_view}, optional_files=("mask",), bags=False),
}
