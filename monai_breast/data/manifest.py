"""The manifest: a user's sheet, checked and turned into cases."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from monai_breast.data.labels import LabelWords, birads_category
from monai_breast.data.layouts import LAYOUTS, Layout
from monai_breast.data.sheets import Sheet, plain_name, read_sheet
from monai_breast.errors import InputError, refuse_all, suggest

Case = dict[str, Any]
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
    """

    cases: list[Case]
    layout: Layout
    covariates: dict[str, dict[str, str]] = field(default_factory=dict)
    synthetic: bool = False
    context: dict[str, dict[str, str]] = field(default_factory=dict)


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
    """
    path, layout = Path(path), LAYOUTS[bundle]
    names = {name: name for name in (*_COMMON_COLUMNS, *layout.shown, *layout.paths, *layout.options)}
    columns = columns or {}
    if not isinstance(columns, Mapping) or not all(isinstance(name, str) for name in columns.values()):
        raise InputError("""columns maps our names to yours, such as '{"image": "File name"}'.""")
    refuse_all("Setting 'columns'", [f"{n!r} is not ours. {suggest(n, names)}" for n in columns if n not in names])
    names |= {str(name): str(name) for name in covariates} | dict(columns)
    filled = ["patient_id", *layout.files, "label"] if labelled else layout.files
    filled, either = ([name for name in own if name not in skip] for own in (filled, layout.either))
    sheet = read_sheet(path, names.values())
    positions = _find_columns(path, sheet, names, required={*filled, *columns, *map(str, covariates)})

    if either and not positions.keys() & set(either):
        raise InputError(f"{path.name} has no column {' or '.join(map(repr, either))}. Rename yours, or map it.")

    locate = partial(_existing_path, path.absolute().parent)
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
        text = {name: cells[index] for name, index in positions.items() if index < len(cells) and cells[index]}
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
        if "patient_id" in row or not labelled:
            cohort = plain_name(row.get("cohort", ""))
            row["external"] = cohort in named_external or bool(_SAYS_EXTERNAL.search(cohort))
            rows.append(row)

    bags = _group(rows, layout)
    problems += _case_conflicts(bags, layout) + (_patient_conflicts(rows, layout) if labelled else [])
    by_row: dict[int, list[str]] = defaultdict(list)
    for number, problem in sorted(problems):
        by_row[number].append(f"row {number}: {problem}")
    listed = [line for lines in by_row.values() for line in lines] if labelled else []
    cohorts = {plain_name(row.get("cohort", "")) for row in rows}
    listed += [
        f"no row is in the external cohort {c!r}." for c in external_cohorts if plain_name(str(c)) not in cohorts
    ]
    refuse_all(path.name, listed if sheet.rows else ["there are no rows under the header."])
    cases = [_case(case_id, bags[case_id], layout, by_row) for case_id in sorted(bags)]
    if layout.case == "lesion":
        counts = Counter(case["patient_id"] for case in cases)
        cases = [case | {"one_of_several": counts[case["patient_id"]] > 1} for case in cases]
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
    )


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
    return [_case(case_id, bag, LAYOUTS[bundle], {}) for case_id, bag in _group(rows, LAYOUTS[bundle]).items()]


def describe_rows(rows: Sequence[int]) -> str:
    """Names a case without its id, which may be a hospital number."""
    if len(rows) == 1:
        return f"row {rows[0]}"
    consecutive = rows[-1] - rows[0] == len(rows) - 1
    return f"rows {rows[0]}-{rows[-1]}" if consecutive else f"rows {', '.join(map(str, rows))}"


def _find_columns(path: Path, sheet: Sheet, names: Mapping[str, str], required: set[str]) -> dict[str, int]:
    header = [plain_name(cell) for cell in sheet.header]
    problems = []
    for ours, theirs in names.items():
        if header.count(plain_name(theirs)) > 1:
            problems.append(f"the column {theirs!r} appears twice. Remove one.")
        elif ours in required and plain_name(theirs) not in header:
            remedy = f""" Rename it, or map it: --columns '{{"{ours}": "your name"}}'.""" if ours == theirs else ""
            problems.append(f"there is no column {theirs!r}. {suggest(theirs, filter(None, sheet.header))}{remedy}")
    refuse_all(path.name, problems)
    return {ours: header.index(plain_name(theirs)) for ours, theirs in names.items() if plain_name(theirs) in header}


def _existing_path(folder: Path, cell: str) -> str:
    # Sheets typed on Windows use backslashes, and its "Copy as path" adds quotes.
    path = folder / cell.strip('"').replace("\\", "/")
    try:
        path.stat()
        return str(path.parent.resolve() / path.name)  # a link keeps its name, which tells its format
    except (OSError, ValueError):
        raise InputError(f"{cell!r} does not exist. Paths are relative to the manifest's folder.") from None


def _group(rows: Sequence[dict[str, Any]], layout: Layout) -> dict[str, list[dict[str, Any]]]:
    """Rows by case id."""
    names = _lesion_names(rows) if layout.case == "lesion" else _image_names(rows, layout)
    bags = defaultdict(list)
    for row, name in zip(rows, names, strict=True):
        bags[row.get("case_id", name)].append(row)
    return dict(bags)


def _lesion_names(rows: Sequence[dict[str, Any]]) -> list[str]:
    """The patient's id, or else the scan's path; numbered in the order of the rows if it has several lesions."""
    owners, numbers, lesions = [], [], defaultdict[str, dict[tuple[str, ...], int]](dict)
    for row in rows:
        scan, box = row["text"].get("dce") or row["text"].get("ce", ""), row["text"].get("box", f"row {row['row']}")
        owners.append(row.get("patient_id") or scan.partition(";")[0].strip('" ') or f"row {row['row']}")
        own = lesions[owners[-1]]
        numbers.append(own.setdefault((scan, box, row["text"].get("box_label", "")), len(own) + 1))
    return [f"{name}_{n}" if len(lesions[name]) > 1 else name for name, n in zip(owners, numbers, strict=True)]


def _image_names(rows: Sequence[dict[str, Any]], layout: Layout) -> list[str]:
    """A bag is its patient. A row that is a case of its own is named by its file, or by its path if names repeat."""
    cells = [row["text"].get(layout.files[0], f"row {row['row']}").replace("\\", "/").strip('"') for row in rows]
    stems = [image_stem(cell).strip() for cell in cells]
    repeated = {stem for stem, count in Counter(stems).items() if count > 1}
    return [
        (layout.case == "bag" and row.get("patient_id")) or (cell if stem in repeated else stem)
        for row, cell, stem in zip(rows, cells, stems, strict=True)
    ]


def image_stem(path: str) -> str:
    """A file's name without an image extension. The last part of a name that is a UID is no extension."""
    return re.sub(r"\.(png|jpe?g|dcm|dicom|ima|nii|nii\.gz|nrrd|nhdr)$", "", Path(path).name, flags=re.IGNORECASE)


def _case_conflicts(bags: Mapping[str, list[dict[str, Any]]], layout: Layout) -> list[tuple[int, str]]:
    """Rows that contradict an earlier row of their case."""
    problems = []
    for case_id, bag in bags.items():
        if layout.case != "bag":
            remedy = f"Each row is one {layout.case}: remove a repeated row, or give each its own case_id."
            problems += [(row["row"], f"case {case_id!r} is also row {bag[0]['row']}. {remedy}") for row in bag[1:]]
            continue
        for column in ("patient_id", "label"):
            known = [row for row in bag if row.get(column) is not None]
            problems += [
                (row["row"], f"{column} differs from row {known[0]['row']} of case {case_id!r}. Give each its case_id.")
                for row in known
                if row[column] != known[0][column]
            ]
    return problems


def _patient_conflicts(rows: list[dict[str, Any]], layout: Layout) -> list[tuple[int, str]]:
    """Rows that would put one patient, or one image, on two sides of a split."""
    problems = []
    first_of_patient: dict[str, dict[str, Any]] = {}
    first_of_image: dict[str, dict[str, Any]] = {}
    for row in rows:
        first = first_of_patient.setdefault(" ".join(row["patient_id"].casefold().split()), row)
        if first["patient_id"] != row["patient_id"]:
            spelling = f"patient_id {row['patient_id']!r} is {first['patient_id']!r} in row {first['row']}."
            problems.append((row["row"], f"{spelling} Spell one patient one way."))
        elif first["external"] != row["external"]:
            problems.append((row["row"], f"the patient is both external and not (row {first['row']}). Choose one."))
        if images := layout.files_of({column: row.get(column) for column in layout.either or layout.files}):
            first = first_of_image.setdefault(repr([*(image.resolve() for image in images), row.get("series")]), row)
            if first["patient_id"] != row["patient_id"]:
                both = f"patients {first['patient_id']!r} (row {first['row']}) and {row['patient_id']!r}"
                problems.append((row["row"], f"{both} have the same image, which would leak. Correct one."))
    return problems


def _case(case_id: str, bag: list[dict[str, Any]], layout: Layout, problems: Mapping[int, list[str]]) -> Case:
    own = [line for row in bag for line in problems.get(row["row"], ())]
    cells = {name: [row.get(name) for row in bag] for name in (*layout.paths, *layout.options)}
    return {
        "case_id": case_id,
        **{name: bag[0].get(name) for name in ("patient_id", "label", "external")},
        "rows": [row["row"] for row in bag],
        **({name: entries[0] for name, entries in cells.items()} if layout.case == "lesion" else cells),
        **({"problems": own} if own else {}),
    }
