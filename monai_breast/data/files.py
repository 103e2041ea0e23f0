"""Writing results whole, and recognising inputs by their content."""

import csv
import hashlib
import json
import os
import re
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from monai_breast.errors import InputError

FILE_LIST_ENDING = ".series"
# Spreadsheets evaluate cells that start with these. The apostrophe is here so that the escape can be undone.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` on success, so a kill leaves the file whole or absent."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a temporary folder that becomes `path` on success. One that holds anything is refused."""
    _refuse_filled(path)
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".partial-", dir=path.parent) as temporary:
        (partial := Path(temporary, "folder")).mkdir()
        yield partial
        if path.exists():
            path.rmdir()
        partial.rename(path)


@contextmanager
def new_files(folder: Path) -> Iterator[Path]:
    """As `new_folder`, but the files move into an empty one that exists, since it may be a container's mount."""
    _refuse_filled(folder, "[!.]*")  # a killed run leaves a hidden folder
    if not folder.exists():
        with new_folder(folder) as whole:
            yield whole
        return
    with TemporaryDirectory(prefix=".partial-", dir=folder) as partial:
        yield Path(partial)
        for file in sorted(Path(partial).iterdir()):
            file.rename(folder / file.name)


def _refuse_filled(folder: Path, pattern: str = "*") -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.glob(pattern))):
        raise InputError(f"{folder} exists already. Give a new folder.")


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, default=str, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def write_table(path: Path, rows: Iterable[Iterable[Any]]) -> None:
    """Write CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        for cells in rows:
            writer.writerow(f"'{c}" if isinstance(c, str) and c.startswith(_FORMULA_STARTS) else c for c in cells)


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    write_table(path, chain([columns], ([row[column] for column in columns] for row in rows)))


def read_csv(path: Path) -> list[dict[str, str]]:
    """Read a table of `write_csv` back, as text."""
    with path.open(encoding="utf-8", newline="") as file:
        return [{column: cell.removeprefix("'") for column, cell in row.items()} for row in csv.DictReader(file)]


def unescaped(cell: str) -> str:
    """A cell of a sheet that `write_csv` may have written, without the apostrophe that it adds."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell


def file_stem(case_id: str) -> str:
    """An id as part of a file's name on any disk. Different ids can give the same one."""
    return re.sub(r"[^A-Za-z0-9_-]+", "_", case_id)[-60:]


def relative_path(path: Path, start: Path) -> str:
    """As a sheet in `start` spells it. Windows has no relative path to another drive."""
    return Path(os.path.relpath(path, start) if path.anchor == start.anchor else path).as_posix()


def files_under(path: Path) -> Iterator[Path]:
    """The files that a manifest's path stands for: a folder's, those in a list that `index` wrote, or itself."""
    if path.suffix == FILE_LIST_ENDING and path.is_file():
        return (path.parent / line for line in path.read_text(encoding="utf-8").splitlines() if line)
    return visible_files(path) if path.is_dir() else iter([path])


def visible_files(folder: Path) -> Iterator[Path]:
    """The files under a folder, in a fixed order, without the hidden ones that file managers leave."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        files = (Path(parent, name) for name in sorted(names) if not name.startswith("."))
        yield from filter(Path.is_file, files)


def content_digest(path: Path) -> str:
    """SHA-256 of the bytes of a file, or of all files in a folder. Names and dates play no part."""
    digests = []
    for file in files_under(path):
        with file.open("rb") as stream:
            digests.append(hashlib.file_digest(stream, "sha256").digest())
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()


def b_value_file(image: Path) -> Path | None:
    """The list of b-values that dcm2niix writes beside a NIfTI file, if there is one."""
    path = image.with_name(f"{image.name.removesuffix('.gz').removesuffix('.nii')}.bval")
    return path if path.is_file() else None
