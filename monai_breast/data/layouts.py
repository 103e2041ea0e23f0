"""The columns of each bundle's manifest."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

from monai_breast.data import lesion_cells
from monai_breast.data.findings import parse_findings
from monai_breast.data.paths import b_value_file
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
        case: A `bag` may have several rows, and is by default a patient. An `image` or a `lesion` is one row.
        either: Optional columns of which each row needs one.
        shown: Optional columns that only the report uses.
        compound: The functions that read path columns whose cells may hold several paths, or something else.
    """

    files: tuple[str, ...]
    options: Mapping[str, Callable[[str], Any]]
    optional_files: tuple[str, ...] = ()
    case: Literal["bag", "image", "lesion"] = "bag"
    either: tuple[str, ...] = ()
    shown: tuple[str, ...] = ()
    compound: Mapping[str, Callable[..., Any]] = field(default_factory=dict)

    @property
    def paths(self) -> tuple[str, ...]:
        return (*self.files, *self.optional_files)

    def files_of(self, case: Mapping[str, Any]) -> list[Path]:
        """Every file and folder that a case names."""
        cells = (case[column] if isinstance(case.get(column), list) else [case.get(column)] for column in self.paths)
        files = [Path(part) for cell in cells for part in cell if isinstance(part, str)]
        sidecar = case.get("dwi") and b_value_file(Path(case["dwi"]))
        return [*files, sidecar] if sidecar else files

    def unplaced(self, case: Mapping[str, Any]) -> dict[str, Any]:
        """A case without where it lies in the sheet and on the disk."""
        kept = {name: one for name, one in case.items() if name not in ("rows", *self.paths)}
        if self.case == "lesion":  # a box or concepts may be in the cell itself, and a sequence in the wrong column
            for name in self.paths:
                kept[name] = True if self.files_of({name: case[name]}) else case[name]
        return kept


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
    "cem": Layout(
        ("image",),
        {"side": parse_side, "view": parse_view, "exam": str, "concepts": parse_findings},
        optional_files=("mask",),
        case="image",
    ),
    "cbm": Layout(
        ("box",),
        {
            "tic_initial": partial(lesion_cells.parse_kinetics, "initial"),
            "tic_delayed": partial(lesion_cells.parse_kinetics, "delayed"),
            "phase_times": lesion_cells.parse_phase_times,
            "b_values": lesion_cells.parse_b_values,
            "box_label": lesion_cells.parse_box_label,
            "box_convention": str,
            "side": parse_side,
        },
        optional_files=("dce", "ce", "t2", "dwi", "adc", "concepts", "corrections", "report"),
        case="lesion",
        either=("dce", "ce"),
        shown=("birads",),
        compound={
            "box": lesion_cells.parse_box,
            "dce": lesion_cells.parse_phases,
            "concepts": lesion_cells.parse_concepts,
            "corrections": lesion_cells.parse_concepts,
            "report": lesion_cells.parse_report,
        },
    ),
}
