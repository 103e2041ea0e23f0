"""Excel sheets for people to fill in."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from monai_breast.data.files import writing

_WIDEST = 70


def write_workbook(
    path: Path,
    notes: Sequence[str],
    rows: Sequence[Mapping[str, Any]],
    choices: Mapping[str, Sequence[str]],
    links: Mapping[str, Sequence[str]] | None = None,
) -> None:
    """Write lines of notes above a table. Text stays text, even if it looks like a formula or a number.

    Args:
        path: An `.xlsx` file.
        notes: Instructions.
        rows: Cells by column.
        choices: By column, the entries of its drop-down list.
        links: By column, the file that each row's cell opens.
    """
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
    from openpyxl.styles import Font, PatternFill
    from openpyxl.worksheet.datavalidation import DataValidation

    book = Workbook()
    sheet, lists, columns, top = book.active, book.create_sheet("Lists"), list(rows[0]), len(notes) + 2
    lists.sheet_state = "hidden"
    lines = [*([note] for note in notes), [], columns, *(list(row.values()) for row in rows)]
    for number, line in enumerate(lines, start=1):
        for place, value in enumerate(line, start=1):
            if isinstance(value, str) and value:
                sheet.cell(number, place, ILLEGAL_CHARACTERS_RE.sub(" ", value)).data_type = "s"
            elif value != "":
                sheet.cell(number, place, value)
    for place, column in enumerate(columns, start=1):
        header = sheet.cell(top, place)
        header.font, header.fill = Font(bold=True), PatternFill("solid", fgColor="E2E6EB")
        letter, options = header.column_letter, choices.get(column, ())
        longest = max(len(str(text)) for text in (column, *options, *(row[column] for row in rows)))
        sheet.column_dimensions[letter].width = min(longest + 4, _WIDEST)
        for number, target in enumerate((links or {}).get(column, ()), start=top + 1):
            sheet.cell(number, place).hyperlink, sheet.cell(number, place).style = target, "Hyperlink"
        if options:  # on a sheet of their own, since Excel cuts a typed list at 255 characters
            for number, option in enumerate(options, start=1):
                lists.cell(number, place, option)
            source = f"Lists!${letter}$1:${letter}${len(options)}"
            sheet.add_data_validation(
                drop_down := DataValidation("list", source, allow_blank=True, showErrorMessage=True)
            )
            drop_down.add(f"{letter}{top + 1}:{letter}{top + len(rows)}")
    sheet.freeze_panes, sheet.auto_filter.ref = f"B{top + 1}", f"A{top}:{letter}{top + len(rows)}"
    with writing(path) as file:
        book.save(file)
