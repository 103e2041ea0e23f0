"""Joining an index to a label sheet. What cannot be joined beyond doubt is listed, and never guessed."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

from monai_breast.data.columns import find_columns
from monai_breast.data.files import unescaped, write_csv
from monai_breast.data.grouping import grouped
from monai_breast.data.intake.matching import matched_exam, matched_ids
from monai_breast.data.intake.roles import ROLES
from monai_breast.data.intake.selection import NEEDED_ROLES, Row, Unjoined, mri_series, only
from monai_breast.data.labels import LabelWords
from monai_breast.data.layouts import LAYOUTS, parse_side
from monai_breast.data.outputs import require_new_file
from monai_breast.data.paths import relative_path
from monai_breast.data.sheets import plain_name, read_sheet
from monai_breast.errors import InputError, refuse_all

_JOINED = ("patient_id", "label", "side", "laterality", "study_date", "accession")
_REMARK_COLUMNS = ("kind", "row", "patient_id", "reason")
_SERIES_COLUMNS = ("image", "mask", "view", "series", "dce", "ce", "t2", "dwi", "adc")


@dataclass(frozen=True)
class Draft:
    """Manifest rows, and what did not become one: each with `kind`, sheet `row`, `patient_id` and `reason`."""

    rows: list[Row]
    remarks: list[Row]


def write_draft(bundle: str, index: Path, sheet: Path, output: Path, **options: Any) -> str:
    """Write the manifest, and beside it `NAME_remarks.csv`. The options are `draft`'s."""
    remarks_path = output.with_name(f"{output.stem}_remarks.csv")
    require_new_file(output, ".csv")
    if remarks_path.exists() and not remarks_path.read_bytes().startswith(",".join(_REMARK_COLUMNS).encode()):
        raise InputError(f"{remarks_path} exists already, and no draft wrote it. Give another name.")
    found = draft(bundle, index, sheet, output.resolve().parent, **options)
    write_csv(remarks_path, _REMARK_COLUMNS, found.remarks)
    kinds = [own[0]["kind"] + f" {len(own)}" for own in grouped(found.remarks, lambda remark: remark["kind"])]
    if not found.rows:
        raise InputError(f"No row of {sheet.name} could be joined to a series; see {remarks_path}.")
    columns = list(dict.fromkeys(name for row in found.rows for name in row))
    write_csv(output, columns, (dict.fromkeys(columns, "") | row for row in found.rows))
    patients = len({row["patient_id"] for row in found.rows})
    return f"{output}: {len(found.rows)} rows of {patients} patients.\n{remarks_path}: {', '.join(kinds) or 'none'}."


def draft(
    bundle: str,
    index: Path,
    sheet: Path,
    folder: Path,
    *,
    columns: Mapping[str, str] | None = None,
    labels: Mapping[str, int] | None = None,
    covariates: Sequence[str] = (),
    worksheet: str | None = None,
) -> Draft:
    """Paths become relative to `folder`. Of the sheet, only a manifest's own columns and the covariates are copied."""
    layout, series = LAYOUTS[bundle], _read_index(index, folder)
    copied = [name for name in (*layout.paths, *layout.options) if name not in _SERIES_COLUMNS]
    ours = dict.fromkeys((*_JOINED, "case_id", "cohort", *layout.shown, *copied))
    table, positions = find_columns(sheet, list(ours), columns, covariates, ("patient_id", "label"), worksheet)
    if "laterality" in positions:
        positions.setdefault("side", positions["laterality"])
    cells = {
        n: {name: row[at] for name, at in positions.items() if at < len(row) and row[at]}
        for n, row in table.rows.items()
    }
    by_patient = {own[0]["patientid"]: own for own in grouped(series, lambda one: one["patientid"])}
    ids = matched_ids({own.get("patient_id", "") for own in cells.values()}, set(by_patient))
    words, remarks, joined = LabelWords(labels), [], dict[int, list[Row]]()

    def remark(kind: str, number: int | str, patient: str, reason: str) -> None:
        remarks.append({"kind": kind, "row": str(number), "patient_id": patient, "reason": reason})

    if not {"study_date", "accession"} & positions.keys():
        for name in filter(re.compile("(?!.*birth).*date", re.IGNORECASE).match, table.header):
            remark("check", "", "", f"the column {name!r} was not used. If it dates the exam, map it as study_date.")
    for number, own in cells.items():
        typed = own.get("patient_id", "")
        try:
            if typed not in ids:
                raise Unjoined("unmatched", "the export has no patient of this id." if typed else "its id is blank.")
            label = ("non-malignant", "malignant")[words(own.get("label", ""))]
            notes: list[str] = []
            images = _images(bundle, matched_exam(bundle, by_patient[ids[typed]], own), own, label, notes)
        except InputError as error:
            kind, reason = error.args if isinstance(error, Unjoined) else ("unreadable", str(error))
            remark(kind, number, typed, reason)
            continue
        kept = {
            name: _moved(cell, sheet, folder) if name in layout.paths else cell
            for name, cell in own.items()
            if name not in _JOINED[3:] or name in covariates
        }
        joined[number] = [kept | {"patient_id": ids[typed], "label": label} | image for image in images]
        notes += [f"it was matched to {ids[typed]!r}."] * (ids[typed] != typed)
        for note in notes:
            remark("check", number, typed, note)
    rows = list(_without_clashes(joined, remark))
    for patient in sorted(set(by_patient) - set(ids.values())):
        if any(one["role"] in NEEDED_ROLES[bundle] for one in by_patient[patient]):
            remark("unlabelled", "", patient, "the export has her images, and the sheet has no row.")
    return Draft(rows, remarks)


def _read_index(path: Path, folder: Path) -> list[Row]:
    records = read_sheet(path, ("patient_id", "role", "path")).records()
    needed = {
        "patientid",
        "role",
        "path",
        "studyuid",
        "studydate",
        "accession",
        "phase",
        "side",
        "view",
        "secondchoice",
    }
    if not records or not needed <= next(iter(records.values())).keys():
        raise InputError(f"{path.name} is not an index. Make one with: monai-breast index FOLDER -o series.csv")
    roles = {plain_name(role): role for role in ROLES} | {"": "other"}
    wrong = [
        f"row {n}: the role {one['role']!r} is none of {', '.join(ROLES)}."
        for n, one in records.items()
        if plain_name(one["role"]) not in roles
    ]
    refuse_all(path.name, wrong)
    return [
        one
        | {
            "patientid": unescaped(one["patientid"]),
            "role": roles[plain_name(one["role"])],
            "path": _moved(unescaped(one["path"]), path, folder),
        }
        for one in records.values()
    ]


def _moved(cell: str, sheet: Path, folder: Path) -> str:
    """A path as the new manifest must spell it. Any other cell stays."""
    path = sheet.resolve().parent / cell.strip('"').replace("\\", "/")
    return relative_path(path, folder) if os.path.exists(path) else cell  # noqa: PTH110  (Path's raises on long text)


def _images(bundle: str, exam: Sequence[Row], cells: Row, label: str, notes: list[str]) -> list[Row]:
    both = plain_name(cells.get("side", "")) in ("b", "both", "bilateral")
    side = None if both else parse_side(cells.get("side", ""))
    if bundle == "baa_mil":
        return [{"image": only(exam, "chest_ct")}]
    exam = [one for one in exam if not side or one["side"] in (side, "" if bundle == "cbm" else side)]
    if bundle == "cem":
        images = [
            {"image": one["path"], "side": one["side"], "view": one["view"]}
            for one in exam
            if one["role"] == "recombined"
        ]
        if not images:
            raise Unjoined("unmatched", f"she has no recombined image of side {side}.")
        if label == "malignant" and not (side or both):
            raise Unjoined("ambiguous", "the label is a breast's, and the sheet gives no side. Add L, R or both.")
        return images
    notes += ["it has no box yet."] * ("box" not in cells)
    lesion = mri_series(exam, notes) | {"side": side or ""}
    return [lesion if "box" in cells else lesion | {"box": ""}]


def _claimed(claim: tuple[int, Row]) -> str:
    number, row = claim
    return row.get("image") or f"{row['dce']} {row['box'] or number} {row.get('case_id')}"


def _without_clashes(joined: Mapping[int, list[Row]], remark: Callable[..., None]) -> Iterator[Row]:
    """Rows of the sheet that claim one image, or one box, count once if they agree and not at all if they do not."""
    claims = [(number, row) for number, rows in joined.items() for row in rows]
    kept, told = [], set[int]()
    for own in grouped(claims, _claimed):
        numbers = [number for number, _ in own]
        agree = len({row["label"] for _, row in own}) == 1
        kept += [own[0]] * agree
        for number in set(numbers[agree:]) - told:
            reason = f"rows {', '.join(map(str, numbers))} are about the same image"
            remark(
                "check" if agree else "ambiguous",
                number,
                own[0][1]["patient_id"],
                f"{reason}{', with different labels' * (not agree)}.",
            )
        told |= set(numbers[agree:])
    # An id that counted her cases would name another image in the next draft, and so mislead a sheet of exclusions.
    for named in grouped(kept, lambda claim: claim[1].get("case_id") or claim[1]["patient_id"]):
        for number, row in named:
            parts = (row.get("side"), row.get("view"), sha256(_claimed((number, row)).encode()).hexdigest()[:6])
            name = "_".join([row.get("case_id") or row["patient_id"], *filter(None, parts * (len(named) > 1))])
            yield {"patient_id": row["patient_id"], "case_id": name, "label": ""} | row | {"case_id": name}
