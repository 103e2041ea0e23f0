"""The inventory of an export: one row a series."""

import os
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any

from monai_breast.data.files import write_csv, write_text
from monai_breast.data.grouping import grouped
from monai_breast.data.images.dicom import open_dicom, side_of, view_of
from monai_breast.data.images.dicom_frames import Frame, frame_count
from monai_breast.data.intake.headers import Series, read_export
from monai_breast.data.intake.roles import role_of, settle_exam
from monai_breast.data.outputs import require_new_file
from monai_breast.data.paths import FILE_LIST_ENDING, relative_path
from monai_breast.errors import InputError

_TAGS = {
    "patient_id": "PatientID",
    "study_date": "StudyDate",
    "accession": "AccessionNumber",
    "modality": "Modality",
    "series_number": "SeriesNumber",
    "description": "SeriesDescription",
    "vendor": "Manufacturer",
    "study_uid": "StudyInstanceUID",
    "series_uid": "SeriesInstanceUID",
}
_NAMES = {"patient_name": "PatientName", "birth_date": "PatientBirthDate"}
_FIRST = ("patient_id", "study_date", "role", "reason", "phase", "side", "view", "second_choice", "images", "path")


def write_index(folder: Path, output: Path, *, names: bool = False) -> str:
    """Write the table, and beside it a list of files for each series that has no folder of its own."""
    require_new_file(output, ".csv")
    series, others = read_export(folder.resolve())
    skipped = "".join(f"\nSkipped: {count} x {kind}." for kind, count in others.items())
    if not series:
        raise InputError(f"{folder} holds no DICOM series. Unpack any archives first.{skipped}")
    tags, output = _TAGS | (_NAMES if names else {}), output.resolve()
    with warnings.catch_warnings(action="ignore"):  # they quote header values
        exams = grouped(series, lambda one: one.exam)
        described = [pair for exam in exams for pair in zip(exam, exam_rows(exam, tags), strict=True)]
    folders = Counter(parent for one in series for parent in _parents([*one.files.values(), *one.copies]))
    rows = [row | {"path": relative_path(_path(one, folders, output), output.parent)} for one, row in described]
    rows.sort(
        key=lambda row: (
            row["patient_id"],
            row["study_date"],
            row["study_uid"],
            row["series_number"].zfill(9),
            row["path"],
        )
    )
    write_csv(output, list(dict.fromkeys([*_FIRST, *tags])), rows)
    roles = ", ".join(f"{count} {role}" for role, count in Counter(row["role"] for row in rows).most_common())
    copies = sum(len(one.copies) for one in series)
    skipped += f"\nSkipped: {copies} x a second copy." * bool(copies)
    return (
        f"{output.name}: {len(rows)} series of {len({row['patient_id'] for row in rows})} patients ({roles}).{skipped}"
    )


def exam_rows(exam: Sequence[Series], tags: dict[str, str] = _TAGS) -> Iterator[dict[str, Any]]:
    """The index's row for each series of one exam, but for its path."""
    frames = {at: _frames_at_one_position(one) for at, one in enumerate(exam)}
    roles = settle_exam({at: role_of(own[0], exam[at].b_values) for at, own in frames.items()}, frames)
    for at, one in enumerate(exam):
        dataset, role = frames[at][0].dataset, roles[at]
        yield {column: str(dataset.get(keyword) or "").strip() for column, keyword in tags.items()} | {
            "role": role.name,
            "reason": role.reason,
            "phase": role.phase,
            "side": side_of(dataset) or "",
            "view": view_of(dataset) if dataset.get("Modality") == "MG" else "",
            "second_choice": "yes" * role.second_choice,
            "images": sum(map(len, one.positions.values())),
        }


def _frames_at_one_position(series: Series) -> list[Frame]:
    """One for each phase or b-value. It is the middle one, since reformats open with a picture of another plane."""
    positions = sorted({position for own in series.positions.values() for position in own})
    middle, frames = positions[len(positions) // 2], list[Frame]()
    for identity, own in series.positions.items():
        if (
            middle in own
            and (middle or not frames)
            and (dataset := open_dicom(path := Path(series.files[identity]), pixels=False))
        ):
            frames += [
                Frame(path, dataset, index)
                for index in range(frame_count(dataset))
                if own[index : index + 1] == (middle,)
            ]
    return frames


def _parents(paths: Sequence[str]) -> set[Path]:
    return {above for folder in {Path(path).parent for path in paths} for above in (folder, *folder.parents)}


def _path(series: Series, folders: Counter[Path], output: Path) -> Path:
    files = list(series.files.values())
    if len(files) == 1:
        return Path(files[0])
    if folders[common := Path(os.path.commonpath(files))] == 1:
        return common
    lists = output.with_name(f"{output.stem}_files")
    path = lists / f"{sha256(min(series.files).encode()).hexdigest()[:16]}{FILE_LIST_ENDING}"
    write_text(path, "".join(f"{relative_path(Path(file), lists)}\n" for file in files))
    return path
