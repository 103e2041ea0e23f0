"""What every bundle's preview writes: pictures, a page and a table."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from monai_breast.data.files import write_csv
from monai_breast.data.manifest import Case, Manifest
from monai_breast.errors import InputError
from monai_breast.reports.pages import page_folder, write_page

_TITLE, _TABLE = "monai-breast preview", "preview.csv"
Preview = TypeVar("Preview")


class PreviewFolder:
    """`problems` are those of the cases that could not be shown."""

    def __init__(self, root: Path, cohort: Manifest) -> None:
        self.root, self.cohort, self.pictures = root, cohort, root / "preview_pictures"
        self.problems: list[str] = []

    def shown(self, previews: Iterable[Preview | InputError]) -> Iterator[tuple[int, Case, Preview]]:
        for number, (case, preview) in enumerate(zip(self.cohort.cases, previews, strict=True)):
            if isinstance(preview, InputError):
                self.problems += preview.args
            else:
                yield number, case, preview

    def add_picture(self, png: bytes, case_number: int, index: int = 0) -> str:
        """Returns its `src`."""
        (path := self.pictures / f"case{case_number}_{index}.png").write_bytes(png)
        return path.relative_to(self.root).as_posix()

    def finish(self, template: str, columns: Sequence[str], rows: Sequence[Mapping[str, Any]], **values: Any) -> None:
        """The template also gets the table's `rows`, the doubtful ones first."""
        ordered = sorted(rows, key=lambda row: (not row.get("doubts"), row["row"]))
        values |= {"rows": ordered, "failed": self.problems, "synthetic": self.cohort.synthetic, "signature": _TITLE}
        write_page(self.root / "index.html", template, **values)
        write_csv(self.root / _TABLE, columns, rows)


@contextmanager
def preview_folder(root: Path, cohort: Manifest) -> Iterator[PreviewFolder]:
    """It replaces an earlier preview."""
    with page_folder(root, _TITLE, [_TABLE]):
        folder = PreviewFolder(root, cohort)
        folder.pictures.mkdir(exist_ok=True)
        for stale in folder.pictures.iterdir():
            if re.fullmatch(r"case\d+_\d+\.png", stale.name):
                stale.unlink()
        yield folder
