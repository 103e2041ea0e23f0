"""From a manifest's rows to its cases: their names, and the rows that contradict each other."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from monai_breast.data.labels import abnormality
from monai_breast.data.layouts import Layout

Case = dict[str, Any]


def only_entry(cell: Any) -> Any:
    """Of a case that is one row. A manifest gives a list of one, and a caller may give the entry itself."""
    return cell[0] if isinstance(cell, list) else cell


def group_rows(rows: Sequence[dict[str, Any]], layout: Layout) -> dict[str, list[dict[str, Any]]]:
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


def case_conflicts(bags: Mapping[str, list[dict[str, Any]]], layout: Layout) -> list[tuple[int, str]]:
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


def patient_conflicts(rows: list[dict[str, Any]], layout: Layout) -> list[tuple[int, str]]:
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


def make_case(case_id: str, bag: list[dict[str, Any]], layout: Layout, problems: Mapping[int, list[str]]) -> Case:
    own = [line for row in bag for line in problems.get(row["row"], ())]
    cells = {name: [row.get(name) for row in bag] for name in (*layout.paths, *layout.options)}
    word, label = bag[0]["text"].get("label", ""), bag[0].get("label")
    return {
        "case_id": case_id,
        **{name: bag[0].get(name) for name in ("patient_id", "label", "external")},
        "rows": [row["row"] for row in bag],
        **({name: entries[0] for name, entries in cells.items()} if layout.case == "lesion" else cells),
        **({"abnormal": abnormality(word, label)} if layout.case == "image" else {}),
        **({"problems": own, "unreadable": any(row.get("unreadable") for row in bag)} if own else {}),
    }
