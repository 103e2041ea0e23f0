"""Tables as people save them: CSV with any common separator, or Excel. Every cell is text."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

from bs4.dammit import UnicodeDammit

from monai_breast.errors import InputError

SHEET_ENDINGS = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls")
MAX_SHEET_BYTES = 50_000_000
MAX_ROWS = 200_000
MAX_COLUMNS = 2_000
_HEADER_SEARCH_ROWS = 50
_NOT_WESTERN = re.compile(r"[\xa1-\xff]{4}|\xc3[\xa1-\xbf]")  # another alphabet, or damaged UTF-8

Grid = Iterable[list[str]]


@dataclass(frozen=True)
class Sheet:
    """A header, and the filled rows under it by the number that a spreadsheet shows beside them."""

    header: list[str]
    rows: dict[int, list[str]]

    def records(self) -> dict[int, dict[str, str]]:
        """Each row's cells under the `plain_name` of their columns."""
        names = [plain_name(name) for name in self.header]
        return {row: dict(zip(names, chain(cells, repeat("")), strict=False)) for row, cells in self.rows.items()}


def plain_name(text: str) -> str:
    """A column name or word without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).casefold())


def read_text(path: Path) -> str | None:
    """None unless it is text in UTF-8, UTF-16 or Windows-1252. A guess by letter frequencies would misread ids."""
    read = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"])
    text, encoding = read.unicode_markup or "", str(read.original_encoding)
    known = encoding.startswith("utf") or (encoding == "cp1252" and not _NOT_WESTERN.search(text))
    return text if known and "\0" not in text and not (text and read.contains_replacement_characters) else None


def read_sheet(path: Path, expected: Collection[str], worksheet: str | None = None) -> Sheet:
    """Read the table whose header holds most of the `expected` columns, wherever it starts.

    That one rule picks the separator of a CSV file and the worksheet of a workbook, and passes over title rows.
    If a workbook has the named `worksheet`, only that one is read.
    """
    if not path.is_file():
        raise InputError(f"{path} is not a file. Give a CSV or Excel sheet.")
    if path.stat().st_size > MAX_SHEET_BYTES:
        raise InputError(f"{path.name} is over the limit of {MAX_SHEET_BYTES // 10**6} MB for a sheet.")
    reader = {".xlsx": _xlsx_grids, ".xlsm": _xlsx_grids, ".xls": _xls_grids}.get(path.suffix.lower(), _csv_grids)
    wanted = {plain_name(name) for name in expected}
    try:
        grids = dict(reader(path))
        scored = [
            (name, *_table_in(grids[name], wanted)) for name in grids if worksheet not in grids or name == worksheet
        ]
    except InputError:
        raise
    except Exception as error:  # the spreadsheet libraries share no base exception
        raise InputError(f"{path.name} cannot be read ({error}). Save it again as CSV or .xlsx.") from error
    best = max(score for _, score, _ in scored)
    if not best[1]:
        raise InputError(f"{path.name} is empty.")
    tables = {name: sheet for name, score, sheet in scored if score == best}
    if reader is not _csv_grids and best[0] and sum(bool(sheet.rows) for sheet in tables.values()) > 1:
        raise InputError(
            f"{path.name} has several worksheets that fit ({', '.join(tables)}). Keep one, or in draft name it."
        )
    return max(tables.values(), key=lambda sheet: len(sheet.rows))


def worksheet_names(path: Path) -> list[str]:
    """Of an .xlsx workbook."""
    return [name for name, _ in _xlsx_grids(path)]


def _table_in(grid: Grid, wanted: set[str]) -> tuple[tuple[int, int], Sheet]:
    rows = {}
    for number, cells in enumerate(grid, start=1):
        if any(cells := [cell.strip(" \t\r\n\xa0\u200b\ufeff") for cell in cells]):
            rows[number] = cells
        if len(rows) > MAX_ROWS or len(cells) > MAX_COLUMNS:
            raise InputError(f"The sheet is over the limit of {MAX_ROWS:,} rows or {MAX_COLUMNS:,} columns.")
    if not rows:
        return (0, 0), Sheet([], {})

    def score(number: int) -> tuple[int, int]:
        found = len(wanted & {plain_name(cell) for cell in rows[number]})
        # With no match, the fullest row is the likeliest header, and the error can list its columns.
        return found, 1 if found else sum(map(bool, rows[number]))

    top = max(islice(rows, _HEADER_SEARCH_ROWS), key=score)
    body = {number: cells for number, cells in rows.items() if number > top and cells != rows[top]}
    return score(top), Sheet(rows[top], body)


def _csv_grids(path: Path) -> Iterator[tuple[str, Grid]]:
    if (text := read_text(path)) is None:
        raise InputError(f"{path.name} is not text, or has an unknown encoding. Save it as 'CSV UTF-8' or .xlsx.")
    for separator in ",;\t|":
        yield separator, csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)


def _xlsx_grids(path: Path) -> Iterator[tuple[str, Grid]]:
    import openpyxl

    for worksheet in openpyxl.load_workbook(path, read_only=True, data_only=True).worksheets:
        worksheet.reset_dimensions()  # the stored size is often wrong
        yield worksheet.title, ([_cell_text(c.value, c.number_format) for c in row] for row in worksheet.rows)


def _xls_grids(path: Path) -> Iterator[tuple[str, Grid]]:
    import xlrd

    book = xlrd.open_workbook(str(path), formatting_info=True)
    formats = [book.format_map[style.format_key].format_str for style in book.xf_list]
    for worksheet in book.sheets():
        yield worksheet.name, ([_cell_text(c.value, formats[c.xf_index]) for c in row] for row in worksheet.get_rows())


def _cell_text(value: Any, number_format: str | None) -> str:
    """What Excel shows: 7 under the format `000` is the id `007`."""
    if type(value) in (int, float) and value == int(value):
        return str(int(value)).zfill(len(number_format) if number_format and set(number_format) == {"0"} else 0)
    return "" if value is None else str(value)
