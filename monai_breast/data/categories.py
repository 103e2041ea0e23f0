"""The rules that turn a probability into a BI-RADS category and a call."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from monai_breast.errors import InputError

_TEXT = {"type": "string", "minLength": 1, "maxLength": 500}
_BAND = {"up_to_percent": {"type": "number"}, "category": _TEXT, "management": _TEXT, "biopsy": {"type": "boolean"}}
_SCHEMA = {
    "type": "object",
    "additionalProperties": False,
    "properties": {
        "threshold": {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1},
        "bands": {
            "type": "array",
            "minItems": 1,
            "items": {"type": "object", "properties": _BAND, "required": list(_BAND), "additionalProperties": False},
        },
    },
}


@dataclass(frozen=True)
class Band:
    """The probabilities above the band before it, and up to its own limit."""

    up_to_percent: float
    category: str
    management: str
    biopsy: bool


BIRADS_BANDS = (
    Band(2, "3", "Follow-up in six months", False),
    Band(10, "4A", "Biopsy", True),
    Band(50, "4B", "Biopsy", True),
    Band(94.9, "4C", "Biopsy", True),
    Band(100, "5", "Biopsy", True),
)


def as_percent(probability: float) -> float:
    """As a report shows it: to a tenth, and never certain."""
    return min(max(math.floor(probability * 1000 + 0.5), 1), 999) / 10


@dataclass(frozen=True)
class Rules:
    """Bands, and the probability from which a lesion is called malignant; by default the model's own."""

    bands: Sequence[Band] = BIRADS_BANDS
    threshold: float | None = None

    def band(self, probability: float) -> Band:
        """By the percentage that is shown, so that the two always agree."""
        return next(band for band in self.bands if as_percent(probability) <= band.up_to_percent)


def explanation(band: Band, call: bool, threshold: float) -> str:
    """Why a call and a category that seem to disagree are both right; empty if they agree."""
    if band.biopsy == call:
        return ""
    called = f"It is called {'malignant' if call else 'benign'} by a threshold of {as_percent(threshold):.1f}%."
    reason = "does not lead to biopsy" if call else "is still enough for a biopsy"
    return f"{called} The category follows the probability alone, and the risk of category {band.category} {reason}."


def read_rules(path: Path | None) -> Rules:
    """Without a file, BI-RADS' own."""
    if not path:
        return Rules()
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path.name} is missing or is not JSON ({error}).") from error
    if fault := best_match(Draft202012Validator(_SCHEMA).iter_errors(content)):
        raise InputError(f"{path.name}: {fault.json_path.removeprefix('$.')}: {fault.message}.")
    bands = [Band(**band) for band in content.get("bands", ())] or BIRADS_BANDS
    rising = all(a.up_to_percent < b.up_to_percent and a.biopsy <= b.biopsy for a, b in pairwise(bands))
    if not rising or bands[-1].up_to_percent != 100:
        raise InputError(f"{path.name}: the bands' up_to_percent must rise to 100, and those with a biopsy come last.")
    return Rules(bands, content.get("threshold"))
