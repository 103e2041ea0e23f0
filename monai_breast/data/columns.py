"""Finding our columns in a sheet, under its user's names."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from monai_breast.data.sheets import Sheet, plain_name, read_sheet
from monai_breast.errors import InputError, refuse_all, suggest


def find_columns(
    path: Path,
    ours: Sequence[str],
    columns: Mapping[str, str] | None,
    covariates: Sequence[str],
    required: Sequence[str],
    worksheet: str | None = None,
) -> tuple[Sheet, dict[str, int]]:
    """Read a sheet, and find in it our columns under the user's names, and the covariates."""
    columns = columns or {}
    if not isinstance(columns, Mapping) or not all(isinstance(name, str) for name in columns.values()):
        raise InputError("""columns maps our names to yours, such as '{"image": "File name"}'.""")
    refuse_all("Setting 'columns'", [f"{n!r} is not ours. {suggest(n, ours)}" for n in columns if n not in ours])
    names = {str(name): str(name) for name in (*ours, *covariates)} | dict(columns)
    sheet = read_sheet(path, names.values(), worksheet)
    return sheet, _positions(path, sheet, names, {*required, *columns, *map(str, covariates)})


def _positions(path: Path, sheet: Sheet, names: Mapping[str, str], required: set[str]) -> dict[str, int]:
    header = [plain_name(cell) for cell in sheet.header]
    problems = []
    for ours, theirs in names.items():
        if header.count(plain_name(theirs)) > 1:
            problems.append(f"the column {theirs!r} appears twice. Remove one.")
        elif ours in required and plain_name(theirs) not in header:
            remedy = f""" Rename it, or map it: --columns '{{"{ours}": "your name"}}'.""" if ours == theirs else ""
            problems.append(f"there is no column {theirs!r}. {suggest(theirs, filter(None, sheet.header))}{remedy}")
    refuse_all(path.name, problems)
    return {ours: header.index(plain_name(theirs)) for ours, theirs in names.items() if plain_name(theirs) in header}
