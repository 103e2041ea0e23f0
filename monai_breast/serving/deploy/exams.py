"""From a folder of DICOM files to the cases that a bundle scores, by the rules of `monai-breast index`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydicom import Dataset

from monai_breast.data.boxes import markups_boxes
from monai_breast.data.dicom_boxes import Drawn, dicom_boxes
from monai_breast.data.files import write_text
from monai_breast.data.grouping import grouped
from monai_breast.data.images.dicom import open_dicom
from monai_breast.data.intake.headers import Series, read_export
from monai_breast.data.intake.index import exam_rows
from monai_breast.data.intake.roles import ROLES
from monai_breast.data.intake.selection import NEEDED_ROLES, Row, first_choices, mri_series
from monai_breast.data.layouts import LAYOUTS
from monai_breast.data.manifest import Case
from monai_breast.data.paths import FILE_LIST_ENDING, files_under
from monai_breast.errors import InputError, refuse_all
from monai_breast.reports.dicom_results import MANUFACTURER

_MOST_CASES = 50


@dataclass(frozen=True)
class Exam:
    """One DICOM study, as its rows of the index. Each row's `path` lists the files of its series."""

    rows: list[Row]

    @cached_property
    def headers(self) -> dict[str, list[Dataset]]:
        return {
            row["path"]: list(filter(None, (open_dicom(one, pixels=False) for one in files_under(Path(row["path"])))))
            for row in self.rows
        }

    def sources(self, case: Case, bundle: str) -> list[Dataset]:
        """The headers of a case's images. One that has none stands for the study's first series."""
        paths = [str(path) for path in LAYOUTS[bundle].files_of(case)] or [self.rows[0]["path"]]
        return [header for path in paths for header in self.headers[path]]

    def cases(self, bundle: str, box_files: Sequence[Path], named_box: Path | None) -> list[Case]:
        """At least one, which has `problems` if there is nothing to score."""
        try:
            if not any(row["role"] in NEEDED_ROLES[bundle] for row in self.rows):
                raise InputError(
                    f"no series has the role {NEEDED_ROLES[bundle][0]}. If a header misleads, give --role NUMBER=ROLE."
                )
            cases = list(self._lesions(box_files, named_box) if bundle == "cbm" else self._images(bundle))
            if len(cases) > _MOST_CASES:
                raise InputError(f"it has {len(cases)} cases, and the limit for one study is {_MOST_CASES}.")
        except InputError as error:
            return [{"case_id": "study", "problems": [error.args[-1]]}]
        return cases

    def _images(self, bundle: str) -> Iterator[Case]:
        rows = first_choices(self.rows, NEEDED_ROLES[bundle][0])
        for number, row in enumerate(rows, start=1):
            name = " ".join(filter(None, (f"image {number}", row["side"], row["view"])))
            case = {"case_id": name if bundle == "cem" else f"series {row['series_number']}", "image": [row["path"]]}
            yield case | {"side": [row["side"] or None], "role": row["role"]}

    def _lesions(self, box_files: Sequence[Path], named_box: Path | None) -> Iterator[Case]:
        notes: list[str] = []
        cells = mri_series(self.rows, notes)
        lesion: Case = {name: cell or None for name, cell in cells.items()} | {"dce": cells["dce"].split(";")}
        frames = {header.get("FrameOfReferenceUID") for header in self.headers[lesion["dce"][0]]}
        inside = [
            *box_files,
            *(path for row in self.rows if _may_hold_boxes(row) for path in files_under(Path(row["path"]))),
        ]
        drawn = [one for path in ([named_box] if named_box else inside) for one in self._boxes(path, not named_box)]
        drawn = [one for at, one in enumerate(drawn) if not any(one.box.same_as(other.box) for other in drawn[:at])]
        if not drawn:
            reason = "no lesion's box was given. Add it as markups (.mrk.json), a DICOM SEG or an SR."
            yield lesion | {"case_id": "study", "problems": [reason]}
        for number, one in enumerate(drawn, start=1):
            doubts = [note.rstrip(".") for note in (*notes, one.doubt) if note]
            case = lesion | {"case_id": f"lesion {number}", "box": one.box, "image_doubts": doubts}
            if one.frame_of_reference and not frames & {one.frame_of_reference, None}:
                case |= {"box": None, "problems": ["its box is in another frame of reference than the DCE scan."]}
            yield case

    def _boxes(self, path: Path, lesions_only: bool) -> list[Drawn]:
        """Slicer saves each ruler and point in a file of its own, which holds no box."""
        if path.suffix.lower() == ".json":
            return [Drawn(box, "") for box in markups_boxes(path, required=False)]
        images = {header.get("SOPInstanceUID"): header for own in self.headers.values() for header in own}
        return dicom_boxes(path, images.get, lesions_only=lesions_only)


def _may_hold_boxes(row: Row) -> bool:
    """Our own reports repeat the boxes that they were given."""
    return row["modality"] in ("SEG", "SR") and row["vendor"] != MANUFACTURER


def find_exam(folder: Path, bundle: str, lists: Path, roles: Mapping[str, str]) -> Exam:
    """The folder's one study; or, beside others of the same patient, the only one that the bundle can read.

    Args:
        folder: Of DICOM files.
        bundle: Whose series to look for.
        lists: A folder to write the series' file lists to.
        roles: By SeriesNumber, in place of those that the headers suggest.
    """
    series, _ = read_export(folder.resolve())
    if not series:
        raise InputError(f"{folder} holds no DICOM series. Unpack any archives first.")
    exams = [list(_rows(own, lists / str(at), roles)) for at, own in enumerate(grouped(series, lambda one: one.exam))]
    numbers = {row["series_number"] for rows in exams for row in rows}
    wrong = [f"the role {role!r} is none of {', '.join(ROLES)}." for role in roles.values() if role not in ROLES]
    refuse_all("--role", wrong + [f"there is no series {number}." for number in roles.keys() - numbers])
    readable = [rows for rows in exams if any(row["role"] in NEEDED_ROLES[bundle] for row in rows)] or exams
    if len(readable) > 1 or len({rows[0]["patient_id"] for rows in exams}) > 1:
        raise InputError(f"{folder} holds {len(exams)} studies. Give the folder of one.")
    return Exam(
        sorted(_phases_numbered(readable[0]), key=lambda row: (row["series_number"].zfill(9), row["side"], row["view"]))
    )


def _rows(exam: Sequence[Series], lists: Path, roles: Mapping[str, str]) -> Iterator[Row]:
    for at, (series, row) in enumerate(zip(exam, exam_rows(exam), strict=True)):
        number = row["series_number"] if row["series_number"].isdecimal() else "without a number"
        write_text(path := lists / str(at) / f"{number}{FILE_LIST_ENDING}", "\n".join(series.files.values()))
        row |= {"path": str(path), "phase": str(row["phase"] or ""), "secondchoice": row["second_choice"]}
        if roles.get(number, row["role"]) != row["role"] or (number in roles and row["secondchoice"]):
            row |= {"role": roles[number], "reason": "given by --role", "secondchoice": ""}
        yield row


def _phases_numbered(rows: list[Row]) -> list[Row]:
    """If `--role` has added a phase, the series' numbers give the order. The reader checks it against the clock."""
    added = any(row["role"] == "dce_phase" and not row["phase"] for row in rows)
    return [row | {"phase": row["series_number"]} for row in rows] if added else rows
