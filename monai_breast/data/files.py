"""Our own files: written whole or not at all, and read back."""

import csv
import json
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

from monai_breast.errors import InputError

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
def writing(path: Path) -> Iterator[BinaryIO]:
    """The same as an open file. Unlike a library's own, it tells a full disk as that."""
    with replacing(path) as partial, partial.open("wb") as file:
        yield file


def write_bytes(path: Path, content: bytes) -> None:
    with writing(path) as file:
        file.write(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, default=str, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error}). Restore it from a copy.") from error


def read_record(path: Path, version: int, otherwise: str, key: str | None = None) -> dict[str, Any]:
    """A stored thing's description, which may lie under `key`. `otherwise` is the message if there is none."""
    try:
        record = read_json(path)[key] if key else read_json(path)
        found = record["format_version"]
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(otherwise) from None
    if found != version:
        raise InputError(f"{path} was not written by this release or an earlier one. Upgrade monai-breast.")
    return record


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
