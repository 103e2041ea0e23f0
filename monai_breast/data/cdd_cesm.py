"""From a CDD-CESM download to a manifest."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from monai_breast.data.cdd_descriptors import MASS_SHEET, NON_MASS_SHEET, concepts_cell
from monai_breast.data.files import write_csv
from monai_breast.data.paths import visible_files
from monai_breast.data.sheets import plain_name, read_sheet, worksheet_names
from monai_breast.errors import InputError, refuse_all

_COLUMNS = {
    "name": "Image_name",
    "label": "Pathology Classification/ Follow up",
    "birads": "BIRADS",
    "age": "Age",
    "machine": "Machine",
}
# A second exposure ends in `2` or `_2`, except in the 2022 workbook, which repeats the first one's name.
_NAME = re.compile(r"P(?P<patient>\d+)_(?P<side>[LR])_(?P<kind>CM|DM)_(?P<view>CC|MLO)(?P<exposure>_?\d)?")


@dataclass(frozen=True)
class Converted:
    """The manifest's rows, where they came from, and what has no part in it."""

    rows: list[dict[str, str]]
    workbook: Path
    images: Path
    other_folders: list[Path]
    without_image: int


def convert(download: Path, *, workbook: Path | None = None, low_energy: bool = False) -> Converted:
    """Join the workbook to the one folder that holds most images of the wanted kind.

    Folders are never mixed: copies that were resized or padded differently can give the label away.
    """
    if not download.is_dir():
        raise InputError(f"{download} is not a folder.")
    kind, files = "DM" if low_energy else "CM", list(visible_files(download))
    workbook = workbook or _find_workbook(download, files)
    folders: dict[Path, dict[str, tuple[re.Match[str], Path]]] = defaultdict(dict)
    for file in files:
        name = _parsed(file.stem)
        if name and name["kind"] == kind and file.suffix.lower() in (".jpg", ".jpeg", ".png", ".dcm"):
            folders[file.parent].setdefault(name[0], (name, file))
    if not folders:
        raise InputError(f"{download} holds no image with a name like P1_L_{kind}_MLO.jpg.")
    images = max(folders, key=lambda folder: (len(folders[folder]), "mask" not in folder.name.lower()))

    listed, rows, problems = _annotations(workbook, kind), [], []
    described = _descriptors(workbook) if kind == "CM" else None
    for stem, (name, file) in folders[images].items():
        if not (known := listed.get(_view_of(name))):
            problems.append(f"{file.name} is not in the workbook. Remove it, or give another --workbook.")
        elif len({plain_name(row["label"]) for row in known}) > 1:
            problems.append(f"{file.name} is listed with different labels. Correct the workbook.")
        else:
            place = {"side": name["side"], "view": name["view"], "image": str(file)}
            cells = {column: known[0][column] for column in ("label", "birads", "age", "machine")}
            cells |= {"concepts": described[_view_of(name)]} if described else {}
            rows.append({"patient_id": f"P{name['patient']}", "case_id": stem, **place, **cells})
    refuse_all(workbook.name, problems)
    return Converted(
        sorted(rows, key=lambda row: (int(row["patient_id"][1:]), row["case_id"])),
        workbook,
        images,
        other_folders=[folder for folder in folders if folder != images],
        without_image=sum(map(len, listed.values())) - len(rows),
    )


def write_manifest(path: Path, rows: list[dict[str, str]]) -> None:
    """Paths are relative if the images lie under the manifest's folder, so that both can move together."""

    def placed(image: str) -> str:
        file, folder = Path(image).parent.resolve() / Path(image).name, path.resolve().parent
        return (file.relative_to(folder) if file.is_relative_to(folder) else file).as_posix()

    write_csv(path, list(rows[0]), (row | {"image": placed(row["image"])} for row in rows))


def _parsed(name: str) -> re.Match[str] | None:
    return _NAME.fullmatch("".join(name.upper().split()))  # some have stray spaces


def _view_of(name: re.Match[str]) -> tuple[str, ...]:
    return name.group("patient", "side", "view")


def _find_workbook(download: Path, files: list[Path]) -> Path:
    found = [
        file
        for file in files
        if plain_name(file.stem).startswith("radiologymanualannotations") and file.suffix.lower() in (".xlsx", ".csv")
    ]
    if not found:
        raise InputError(f"{download} holds no Radiology-manual-annotations.xlsx. Give it as --workbook.")
    return max(found, key=lambda file: (file.suffix.lower(), file.name))  # the 2022 name has hyphens for spaces


def _annotations(workbook: Path, kind: str) -> dict[tuple[str, ...], list[dict[str, str]]]:
    """The rows of each patient, side and view. The name decides these, and the columns that repeat it are not read."""
    sheet = read_sheet(workbook, _COLUMNS.values(), worksheet="all")
    header = [plain_name(cell) for cell in sheet.header]
    missing = [theirs for theirs in _COLUMNS.values() if plain_name(theirs) not in header]
    refuse_all(workbook.name, [f"there is no column {name!r}. Give the workbook as published." for name in missing])
    listed = defaultdict(list)
    for cells in sheet.rows.values():
        by_header = dict(zip(header, cells, strict=False))
        row = {ours: by_header.get(plain_name(theirs), "") for ours, theirs in _COLUMNS.items()}
        if (name := _parsed(row["name"])) and name["kind"] == kind:
            listed[_view_of(name)].append(row | {"label": row["label"].lower()})
    return listed


def _descriptors(workbook: Path) -> dict[tuple[str, ...], str] | None:
    """The `concepts` cell of any recombined image. The CSV export lacks their worksheets."""
    if workbook.suffix.lower() != ".xlsx" or not {MASS_SHEET, NON_MASS_SHEET} <= set(worksheet_names(workbook)):
        return None
    masses, others = (defaultdict[tuple[str, ...], list[dict[str, str]]](list) for _ in range(2))
    for worksheet, listed in ((MASS_SHEET, masses), (NON_MASS_SHEET, others)):
        for record in read_sheet(workbook, [_COLUMNS["name"]], worksheet).records().values():
            if name := _parsed(record[plain_name(_COLUMNS["name"])]):
                listed[_view_of(name)].append(record)
    cells = {view: concepts_cell(masses[view], non_mass=view in others) for view in {*masses, *others}}
    return defaultdict(lambda: concepts_cell([], non_mass=False), cells)
