"""The manifest: a user's sheet, checked and turned into cases."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from monai_breast.data.case_rows import Case, case_conflicts, group_rows, make_case, patient_conflicts
from monai_breast.data.columns import find_columns
from monai_breast.data.exclusions import read_exclusions
from monai_breast.data.files import unescaped
from monai_breast.data.labels import LabelWords, birads_category
from monai_breast.data.layouts import LAYOUTS, Layout
from monai_breast.data.sheets import plain_name
from monai_breast.errors import InputError, refuse_all

_COMMON_COLUMNS = ("patient_id", "label", "case_id", "cohort", "synthetic")
_SAYS_EXTERNAL = re.compile("(?<!non)(?<!not)external")


@dataclass(frozen=True)
class Manifest:
    """Validated cases, sorted by id so that the order of a sheet's cases changes no result.

    Attributes:
        cases: Plain MONAI dictionaries with `case_id`, `patient_id`, `label` (0, 1 or None), `external` and `rows`.
            Each of the layout's columns is a list with one entry for each of the case's rows; a lesion has the
            entry itself.
            Without labels, a case whose cells are at fault has `problems`.
        covariates: The requested extra columns, as `{column: {case_id: text}}`. No other column is kept.
        synthetic: Whether any row is marked as generated.
        context: By case id, its `site` and the radiologist's `birads`, for the report. No model sees them.
        excluded: The reason for each case that was left out on request.
        problems: The faults that did not raise an error, each with its row.
    """

    cases: list[Case]
    layout: Layout
    covariates: dict[str, dict[str, str]] = field(default_factory=dict)
    synthetic: bool = False
    context: dict[str, dict[str, str]] = field(default_factory=dict)
    excluded: dict[str, str] = field(default_factory=dict)
    problems: list[tuple[int, str]] = field(default_factory=list)

    def table(self) -> list[dict[str, Any]]:
        """One flat row a case, with its covariates as `covariate:NAME`."""
        return [
            {name: case[name] for name in ("case_id", "patient_id", "label")}
            | {"rows": describe_rows(case["rows"]), **self.context[case["case_id"]]}
            | {f"covariate:{name}": own[case["case_id"]] for name, own in self.covariates.items()}
            for case in self.cases
        ]


def read_manifest(
    path: str | Path,
    bundle: str,
    *,
    columns: Mapping[str, str] | None = None,
    labels: Mapping[str, int] | None = None,
    covariates: Sequence[str] = (),
    external_cohorts: Sequence[str] = (),
    labelled: bool = True,
    skip: Collection[str] = (),
    exclusions: Path | None = None,
    all_external: bool = False,
    strict: bool = True,
    optional: Collection[str] = (),
    folder: Path | None = None,
) -> Manifest:
    """Read a CSV or Excel manifest, or list all that is wrong with it.

    Args:
        path: The sheet. Paths in it are relative to its folder.
        bundle: Whose columns to expect.
        columns: The sheet's names for our columns, such as `{"patient_id": "Study number"}`.
        labels: The sheet's label words, each with 0 or 1.
        covariates: Other columns to keep.
        external_cohorts: Values of `cohort` to keep out of training, beside those containing "external".
        labelled: Whether this is for a study. Previews and predictions need no label and no patient id, and a bad
            cell spoils only its own case.
        skip: Columns that the caller has no use for. They need not be there, and are neither checked nor kept.
        exclusions: A sheet of cases to leave out, whatever their faults.
        all_external: Whether every case is external, whatever its cohort.
        strict: Whether faults in a labelled sheet's rows raise an error. Otherwise they are listed as `problems`.
        optional: Required columns that this caller can do without.
        folder: What paths are relative to, if not the sheet's folder.
    """
    path, layout = Path(path), LAYOUTS[bundle]
    filled = ["patient_id", *layout.files, "label"] if labelled else layout.files
    filled, either = ([name for name in own if name not in (*skip, *optional)] for own in (filled, layout.either))
    sheet, positions = find_columns(path, manifest_columns(layout), columns, covariates, required=filled)
    if either and not positions.keys() & set(either):
        raise InputError(f"{path.name} has no column {' or '.join(map(repr, either))}. Rename yours, or map it.")

    locate = partial(_existing_path, folder or path.absolute().parent)
    readers: dict[str, Callable[[str], Any]] = {
        "patient_id": partial(unicodedata.normalize, "NFC"),
        "case_id": partial(unicodedata.normalize, "NFC"),
        "label": LabelWords(labels) if labelled else lambda _: None,
        **dict.fromkeys(layout.paths, locate),
        **{name: partial(read, locate=locate) for name, read in layout.compound.items()},
        **layout.options,
        **dict.fromkeys(skip, lambda _: None),
    }
    named_external = {plain_name(str(name)) for name in external_cohorts}
    problems: list[tuple[int, str]] = []
    rows: list[dict[str, Any]] = []
    for number, cells in sheet.rows.items():
        text = {
            name: unescaped(cells[index]) for name, index in positions.items() if index < len(cells) and cells[index]
        }
        row: dict[str, Any] = {"row": number, "text": text}
        if any(cells[len(sheet.header) :]):
            problems.append((number, "has more cells than the header. Quote cells that hold the separator."))
        problems += [
            (number, f"{name} is blank. Fill it in, or delete the row.") for name in filled if name not in text
        ]
        if either and not text.keys() & set(either):
            problems.append((number, f"{' and '.join(either)} are blank. Fill one in, or delete the row."))
        for name, cell in text.items():
            try:
                row[name] = readers.get(name, str)(cell)
            except InputError as error:
                problems.append((number, str(error)))
        unread = (text.keys() | set(filled)) - row.keys() - {"label"}
        row["unreadable"] = bool(unread or (either and not text.keys() & set(either)))
        if "patient_id" in row or not labelled:
            cohort = plain_name(row.get("cohort", ""))
            row["external"] = all_external or cohort in named_external or bool(_SAYS_EXTERNAL.search(cohort))
            rows.append(row)

    bags = group_rows(rows, layout)
    patients = {case_id: bag[0].get("patient_id") for case_id, bag in bags.items()}
    excluded = read_exclusions(exclusions, patients) if exclusions else {}
    gone = {row["row"] for case_id in excluded for row in bags.pop(case_id)}
    cohorts, counts = {plain_name(row.get("cohort", "")) for row in rows}, Counter(patients.values())
    rows, problems = [row for row in rows if row["row"] not in gone], [one for one in problems if one[0] not in gone]
    problems += case_conflicts(bags, layout) + (patient_conflicts(rows, layout) if labelled else [])
    by_row: dict[int, list[str]] = defaultdict(list)
    for number, problem in sorted(problems):
        by_row[number].append(f"row {number}: {problem}")
    listed = [line for lines in by_row.values() for line in lines] if labelled and strict else []
    listed += [
        f"no row is in the external cohort {c!r}." for c in external_cohorts if plain_name(str(c)) not in cohorts
    ]
    refuse_all(
        path.name,
        listed if len(sheet.rows) > len(gone) else ["there are no rows under the header, or all are excluded."],
    )
    cases = [make_case(case_id, bags[case_id], layout, by_row) for case_id in sorted(bags)]
    if layout.case == "lesion":
        reports = Counter((case["patient_id"], str(case["report"])) for case in cases)
        for case in cases:
            case["one_of_several"] = counts[case["patient_id"]] > 1
            case["shares_report"] = bool(case["patient_id"]) and reports[case["patient_id"], str(case["report"])] > 1
    return Manifest(
        cases=cases,
        layout=layout,
        covariates={
            str(name): {
                case_id: next((row["text"][str(name)] for row in bag if str(name) in row["text"]), "")
                for case_id, bag in bags.items()
            }
            for name in covariates
        },
        synthetic=any(plain_name(row.get("synthetic", "")) in ("yes", "true", "1") for row in rows),
        context={case_id: _context(bag[0], covariates) for case_id, bag in bags.items()},
        excluded=excluded,
        problems=[(number, line) for number, lines in by_row.items() for line in lines],
    )


def manifest_columns(layout: Layout) -> tuple[str, ...]:
    return (*_COMMON_COLUMNS, *layout.shown, *layout.paths, *layout.options)


def _context(row: Mapping[str, Any], covariates: Sequence[str]) -> dict[str, str]:
    """An external case's site is its `site` if that is a covariate, or else its cohort."""
    column = next((str(name) for name in covariates if plain_name(str(name)) == "site"), "cohort")
    site = row["text"].get(column) or row.get("cohort", "")
    return {"site": site if row["external"] else "", "birads": birads_category(row.get("birads", ""))}


def image_cases(paths: Sequence[Path], bundle: str) -> list[Case]:
    """One unlabelled case for each image, in the given order, as if each were a row of a manifest."""
    rows = [
        {"row": number, "text": {"image": str(path)}, "image": str(path.absolute()), "external": False}
        for number, path in enumerate(dict.fromkeys(paths), start=1)
    ]
    return [make_case(case_id, bag, LAYOUTS[bundle], {}) for case_id, bag in group_rows(rows, LAYOUTS[bundle]).items()]


def describe_rows(rows: Sequence[int]) -> str:
    """Names a case without its id, which may be a hospital number."""
    if len(rows) == 1:
        return f"row {rows[0]}"
    consecutive = rows[-1] - rows[0] == len(rows) - 1
    return f"rows {rows[0]}-{rows[-1]}" if consecutive else f"rows {', '.join(map(str, rows))}"


def _existing_path(folder: Path, cell: str) -> str:
    # Sheets typed on Windows use backslashes, and its "Copy as path" adds quotes.
    path = folder / cell.strip('"').replace("\\", "/")
    try:
        path.stat()
        return str(path.parent.resolve() / path.name)  # a link keeps its name, which tells its format
    except (OSError, ValueError):
        raise InputError(f"{cell!r} does not exist. Paths are relative to the manifest's folder.") from None
