"""The columns of each bundle's manifest."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from monai_breast.errors import InputError

ANTERIOR_EDGES = ("top", "right", "bottom", "left")
_MAX_SLICE_NUMBER = 100_000


@dataclass(frozen=True)
class Layout:
    """What a bundle reads beside the common columns.

    Attributes:
        files: Required columns that hold paths.
        options: Optional columns, each with the function that reads a filled cell or raises `InputError`.
    """

    files: tuple[str, ...]
    options: Mapping[str, Callable[[str], Any]]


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


LAYOUTS = {"baa_mil": Layout(("image",), {"slices": parse_slices, "series": str, "anterior": parse_anterior})}
