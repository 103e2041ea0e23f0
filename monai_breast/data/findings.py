"""Which concepts a lesion has, as users write it: in a cell, a JSON file or a sheet."""

import json
import logging
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from monai_breast.data.files import unescaped
from monai_breast.data.sheets import SHEET_ENDINGS, plain_name, read_sheet
from monai_breast.errors import InputError

logger = logging.getLogger(__name__)
Findings = dict[str, bool]  # a concept that is not listed is unknown
FINDINGS_ENDINGS = (".json", *SHEET_ENDINGS)
_STATES: dict[str, bool | None] = {
    **dict.fromkeys(("1", "10", "true", "yes", "present"), True),  # "10" is 1.0 without its point
    **dict.fromkeys(("0", "00", "false", "no", "absent"), False),
    **dict.fromkeys(("", "null", "none", "na", "unknown", "unmentioned")),
}
_ITEM = re.compile(r"\s*(?:(no\s+|not\s+|!)?(\w+\.\w+)(?:\s*[=:]\s*(\w+))?)?(?:[,;|\s]+|$)")


@dataclass
class _Entry:
    """What one sheet says about one lesion."""

    saved: str
    comment: str
    states: list[tuple[str, str]] = field(default_factory=list)
    flagged: bool = False

    def onto(self, case: dict[str, Any], column: str) -> dict[str, Any]:
        """A sheet that states no concept leaves the manifest's. Corrections that were all undone do replace its own."""
        findings = _findings(self.states)
        if column == "corrections":
            return case | {column: findings} | ({"comment": self.comment} if self.comment else {})
        return case | {column: findings or case.get(column) or {}, "image_flagged": self.flagged}


def parse_findings(cell: str) -> Findings:
    """From `shape.oval; no signal.restricted_diffusion`, `shape.oval=1`, or the same as JSON."""
    text, items = re.sub(r"""["'{}\[\]]""", "", cell.lower()).strip(), []
    while text:
        match = _ITEM.match(text)
        if not match or (match[1] and match[3]):
            raise InputError(f"concepts {cell!r} is not a file, or a list such as 'shape.oval; no enhancement.rim'.")
        items += [(match[2], "no" if match[1] else match[3] or "yes")] if match[2] else []
        text = text[match.end() :]
    return _findings(items)


def read_findings(source: str | Path | Mapping[str, Any], case_id: str | None) -> Findings:
    """From a mapping, a JSON file of one, or a sheet of many lesions."""
    if isinstance(source, Mapping):
        return _findings(source.items())
    if not str(source).lower().endswith(FINDINGS_ENDINGS):
        return parse_findings(str(source))
    path = Path(source)
    with _reading(path):
        if path.suffix.lower() == ".json":
            return _findings(json.loads(path.read_bytes()).items())
        rows = _sheet(path, path.stat().st_mtime_ns)
        if case_id not in rows:
            raise InputError("it has no row with this lesion's case_id. Add one, or leave the cell blank.")
        return _findings(rows[case_id].states)


def _findings(items: Iterable[tuple[str, Any]]) -> Findings:
    findings: Findings = {}
    for concept, word in items:
        concept, state = "_".join(concept.lower().split()), plain_name(str(word))
        if state not in _STATES or str(word).startswith("-1"):
            raise InputError(f"{concept} is {word!r}, and must be present, absent or blank.")
        if (present := _STATES[state]) is not None and findings.setdefault(concept, present) != present:
            raise InputError(f"{concept} is both present and absent. Keep one.")
    return findings


def with_findings(
    cases: Sequence[dict[str, Any]], column: str, sources: Path | Sequence[Path] | None
) -> list[dict[str, Any]]:
    """Lesions whose `column` is replaced by what sheets say about them. A folder stands for its `corrections*.csv`.

    Of two files that pages saved for one lesion, the later counts.
    """
    given = [sources] if isinstance(sources, Path) else sources or []
    paths = [path for one in given for path in (sorted(one.glob("corrections*.csv")) if one.is_dir() else [one])]
    entries: dict[str | None, list[_Entry]] = {}
    for path in paths:
        with _reading(path):
            for case_id, entry in _sheet(path, path.stat().st_mtime_ns).items():
                _findings(entry.states)  # so that a fault names its file
                entries.setdefault(case_id, []).append(entry)
    known = entries.keys() & {case["case_id"] for case in cases}
    if given and not known:
        raise InputError(f"{given[0].name} has no {column} for any case_id of the manifest.")
    if unclear := sorted(
        str(one) for one in known if len(entries[one]) > 1 and not all(entry.saved for entry in entries[one])
    ):
        raise InputError(f"Several sheets have {column} for {', '.join(unclear[:5])}. Keep one for each lesion.")
    if len(known) < len(entries):
        logger.warning(
            "The %s of %d lesions that are not in this cohort are left out.", column, len(entries) - len(known)
        )
    latest = {case_id: max(entries[case_id], key=lambda entry: entry.saved) for case_id in known}
    return [latest[case["case_id"]].onto(case, column) if case["case_id"] in known else case for case in cases]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from error
    except (OSError, ValueError, AttributeError) as error:
        raise InputError(f"{path.name} cannot be read as concepts ({error}).") from error


@lru_cache(4)
def _sheet(path: Path, _changed: int) -> dict[str | None, _Entry]:
    """By lesion. Flagged rows are left out until someone has emptied the flag.

    A sheet has one row for each lesion and concept, or one row a lesion with a column for each concept.
    """
    sheet = read_sheet(path, ("case_id", "concept", "state"))
    columns = {plain_name(name): name for name in sheet.header if re.fullmatch(r"\w+\.[\w ]+", name)}
    names, groups = (
        set(map(plain_name, sheet.header)),
        {f"{name.partition('.')[0].lower()}_" for name in columns.values()},
    )
    if "caseid" not in names or not (columns or {"concept", "state"} <= names):
        raise InputError("it needs the column case_id, and either 'concept' and 'state' or a column for each concept.")
    if near := [name for name in sheet.header if name.lower().startswith(tuple(groups)) and "." not in name]:
        raise InputError(f"the column {near[0]!r} looks like a concept. Write it as group.name, or rename it.")
    rows: dict[str | None, _Entry] = {}
    for record in sheet.records().values():
        stated = [(concept, record[name]) for name, concept in columns.items()] or [
            (record["concept"], record["state"])
        ]
        case_id = unicodedata.normalize("NFC", unescaped(record["caseid"]))
        entry = rows.setdefault(case_id, _Entry(record.get("saved", ""), unescaped(record.get("comment", ""))))
        entry.flagged |= bool(record.get("flag"))
        entry.states += [] if record.get("flag") else stated
    return rows
