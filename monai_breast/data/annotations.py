"""A folder of annotations: every box that was submitted, and the manifest that holds the latest ones."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import Any

from monai_breast.data.boxes import Box, as_markups
from monai_breast.data.columns import find_columns
from monai_breast.data.files import read_json, read_record, unescaped, write_csv, write_json
from monai_breast.data.layouts import LAYOUTS
from monai_breast.data.manifest import Case, manifest_columns
from monai_breast.data.paths import file_stem, relative_path, visible_files
from monai_breast.errors import refuse_all

FORMAT_VERSION = 1
_LAYOUT = LAYOUTS["cbm"]
Cells = Mapping[str, Mapping[str, str]]


def file_name(case_id: str) -> str:
    """Readable, and unique also where letter case does not count."""
    return f"{file_stem(case_id)}_{sha256(case_id.encode()).hexdigest()[:8]}"


@dataclass(frozen=True)
class AnnotationFolder:
    root: Path

    @property
    def manifest_path(self) -> Path:
        return self.root / "manifest.csv"

    def claim(self) -> None:
        """Make it if it is new. A folder that holds anything else is refused."""
        record = self.root / "annotations.json"
        if not (self.root.is_file() or any(visible_files(self.root))):
            write_json(record, {"format_version": FORMAT_VERSION})
        read_record(record, FORMAT_VERSION, f"{self.root} holds other files. Give a new folder with -o.")

    def revisions(self, case_id: str) -> list[Path]:
        """From the first."""
        return sorted(self._boxes(case_id).glob(f"{'[0-9]' * 4}.mrk.json"))

    def add(self, case_id: str, box: Box, annotator: str, scan: Mapping[str, str]) -> None:
        """Store a box as the case's next revision. `scan` identifies what it was drawn on."""
        number = 1 + max((int(path.name[:4]) for path in self.revisions(case_id)), default=0)
        about = {"case_id": case_id, "annotator": annotator, "time": datetime.now(UTC).isoformat(timespec="seconds")}
        write_json(
            self._boxes(case_id) / f"{number:04d}.mrk.json",
            as_markups(box, "lesion") | {"annotation": about | dict(scan)},
        )

    def about(self, revision: Path) -> dict[str, Any]:
        return read_json(revision).get("annotation", {})

    def having_boxes(self, case_ids: Collection[str]) -> set[str]:
        folders = {path.name for path in self.root.glob("boxes/*")}
        return {case_id for case_id in case_ids if file_name(case_id) in folders}

    def count_others(self, case_ids: Collection[str]) -> int:
        """How many other cases have boxes here."""
        return len(set(self.root.glob("boxes/*")) - set(map(self._boxes, case_ids)))

    def write_manifest(self, path: Path, cases: Sequence[Case], cells: Cells) -> None:
        """Those of the cases that have a box, with paths that hold from the new sheet's folder."""
        rows, start = [], path.parent.resolve()
        for case in filter(lambda case: case["box"], cases):
            row = dict(cells[case["case_id"]]) | {
                name: str(case[name] or "") for name in ("box_label", "box_convention")
            }
            for name in _LAYOUT.paths:
                parts = case[name] if isinstance(case[name], list) else [case[name]]
                if all(isinstance(part, str) for part in parts):
                    row[name] = ";".join(relative_path(Path(part), start) for part in parts)
            rows.append(row)
        columns = list(dict.fromkeys([*next(iter(cells.values())), "box", "box_label", "box_convention"]))
        write_csv(path, columns, rows)

    def _boxes(self, case_id: str) -> Path:
        return self.root / "boxes" / file_name(case_id)


def typed_cells(
    sheet: Path, cases: Sequence[Case], columns: Mapping[str, str] | None, covariates: Sequence[str]
) -> Cells:
    """By case id, its cells in our columns and the covariates. Spare columns may hold names, and are left behind.

    Raises:
        InputError: If a case's id would change with the order of the rows, which would give it another's box.
    """
    table, positions = find_columns(sheet, manifest_columns(_LAYOUT), columns, covariates, required=())
    cells, problems = {}, []
    for case in cases:
        row = table.rows[number := case["rows"][0]]
        own = {name: unescaped(row[at]) if at < len(row) else "" for name, at in positions.items()}
        if not own.get("case_id") and (case["one_of_several"] or not case["patient_id"]):
            problems.append(f"row {number}: boxes are kept by id. Give it a case_id, or a patient_id of its own.")
        cells[case["case_id"]] = {"case_id": ""} | own | {"case_id": case["case_id"]}
    refuse_all(sheet.name, problems)
    return cells
