"""The cells of an MRI manifest that hold more than one path or word."""

import re
from collections.abc import Callable
from itertools import pairwise

from monai_breast.data.findings import FINDINGS_ENDINGS, parse_findings
from monai_breast.data.sheets import plain_name
from monai_breast.errors import InputError

Locate = Callable[[str], str]  # from a typed path to the existing file's
KINETICS = {"initial": ("slow", "medium", "fast"), "delayed": ("persistent", "plateau", "washout")}
MAX_PHASES = 200
_SYNONYMS = {"rapid": "fast", "moderate": "medium", "intermediate": "medium", "progressive": "persistent"}
_SYNONYMS |= {
    f"type{n}": name for name, *ns in zip(KINETICS["delayed"], "123", ("i", "ii", "iii"), strict=True) for n in ns
}
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?"


def parse_numbers(cell: str) -> list[float] | None:
    """Numbers between spaces, semicolons or commas, or None. Beside spaces or semicolons, `1,5` is 1.5."""
    text = cell.strip("[]()' ").replace("\N{MINUS SIGN}", "-").lower()
    if "." not in text and re.search(r"\d[\s;]", text):
        text = re.sub(r"(?<=\d),(?=\d)", ".", text)
    parts = re.split(r"[\s;,]+", text.strip(",; "))
    return [float(part) for part in parts] if all(re.fullmatch(_NUMBER, part) for part in parts) else None


def parse_box(cell: str, locate: Locate) -> list[float] | str:
    numbers = parse_numbers(cell)
    if numbers is not None and len(numbers) != 6:
        raise InputError(f"box {cell!r} has {len(numbers)} numbers, and needs six: x0 y0 z0 x1 y1 z1.")
    return numbers or locate(cell)


def parse_phases(cell: str, locate: Locate) -> list[str]:
    paths = [locate(part.strip()) for part in cell.split(";", MAX_PHASES) if part.strip()]
    if not paths or len(set(paths)) < len(paths) or len(paths) > MAX_PHASES:
        raise InputError(f"dce must list 1 to {MAX_PHASES} different files or folders, joined by ';'.")
    return paths


def parse_concepts(cell: str, locate: Locate) -> dict[str, bool] | str:
    return locate(cell) if cell.strip('"').lower().endswith(FINDINGS_ENDINGS) else parse_findings(cell)


def parse_report(cell: str, locate: Locate) -> dict[str, str] | str:
    """A path, or the text itself under `text`, so that it is never taken for one."""
    if re.search(r"\.(pdf|docx?|rtf|html?|dcm)$", cell.strip('"').lower()):
        raise InputError("report names a file that is not plain text. Give a .txt file, or the text itself.")
    return locate(cell) if cell.strip('"').lower().endswith(".txt") else {"text": cell}


def parse_kinetics(part: str, cell: str) -> str | None:
    word = plain_name(cell.lower().removeprefix(f"{part}."))
    if (word := _SYNONYMS.get(word, word)) not in (*KINETICS[part], "", "na", "unknown"):
        raise InputError(f"tic_{part} {cell!r} is none of {', '.join(KINETICS[part])}.")
    return word if word in KINETICS[part] else None


def parse_b_values(cell: str) -> list[float]:
    if (numbers := parse_numbers(cell)) is None or min(numbers) < 0:
        raise InputError(f"b_values {cell!r} is not a list such as '0 800'.")
    return numbers


def parse_phase_times(cell: str) -> list[float]:
    numbers = parse_numbers(cell) or []
    if (
        len(numbers) < 2
        or not 30 <= numbers[-1] <= 3600
        or any(later <= earlier for earlier, later in pairwise(numbers))
    ):
        raise InputError(f"phase_times {cell!r} is not a rising list of seconds from the injection, as '0 90 180'.")
    return numbers


def parse_box_label(cell: str) -> int:
    if not re.fullmatch(r"[1-9]\d{0,5}(\.0)?", cell):
        raise InputError(f"box_label {cell!r} is not a whole number from 1.")
    return int(float(cell))
