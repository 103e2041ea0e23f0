"""Which concepts a lesion has, as users write it: in a cell, a JSON file or a sheet."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from monai_breast.data.files import read_json
from monai_breast.data.sheets import SHEET_ENDINGS, plain_name, read_sheet
from monai_breast.errors import InputError

Findings = dict[str, bool]  # a concept that is not listed is unknown
FINDINGS_ENDINGS = (".json", *SHEET_ENDINGS)
_STATES: dict[str, bool | None] = {
    **dict.fromkeys(("1", "10", "true", "yes", "present"), True),  # "10" is 1.0 without its point
    **dict.fromkeys(("0", "00", "false", "no", "absent"), False),
    **dict.fromkeys(("", "null", "none", "na", "unknown", "unmentioned")),
}
_ITEM = re.compile(r"\s*(?:(no\s+|not\s+|!)?(\w+\.\w+)(?:\s*[=:]\s*(\w+))?)?(?:[,;|\s]+|$)")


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
    try:
        if path.suffix.lower() == ".json":
            return _findings(read_json(path).items())
        rows = _sheet(path, path.stat().st_mtime_ns)
        if case_id not in rows:
            raise InputError("it has no row with this lesion's case_id. Add one, or leave the cell blank.")
        return _findings(rows[case_id])
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from error
    except (OSError, ValueError, AttributeError) as error:
        raise InputError(f"""{path.name} cannot be read as {{"shape.oval": true, ...}} ({error}).""") from error


def _findings(items: Iterable[tuple[str, Any]]) -> Findings:
    findings: Findings = {}
    for concept, word in items:
        concept, state = concept.strip().lower(), plain_name(str(word))
        if state not in _STATES or str(word).startswith("-1"):
            raise InputError(f"{concept} is {word!r}, and must be present, absent or blank.")
        if (present := _STATES[state]) is not None and findings.setdefault(concept, present) != present:
            raise InputError(f"{concept} is both present and absent. Keep one.")
    return findings


@lru_cache(4)
def _sheet(path: Path, _changed: int) -> dict[str | None, list[tuple[str, str]]]:
    """One row for each lesion and concept, or one row a lesion with a column for each concept."""
    sheet = read_sheet(path, ("case_id", "concept", "state"))
    columns = {plain_name(name): name for name in sheet.header if re.fullmatch(r"\w+\.\w+", name)}
    names = set(map(plain_name, sheet.header))
    if "caseid" not in names or not (columns or {"concept", "state"} <= names):
        raise InputError("it needs the column case_id, and either 'concept' and 'state' or a column for each concept.")
    rows: dict[str | None, list[tuple[str, str]]] = {}
    for record in sheet.records().values():
        wide = [(concept, record[name]) for name, concept in columns.items()]
        rows.setdefault(record["caseid"], []).extend(wide or [(record["concept"], record["state"])])
    return rows
