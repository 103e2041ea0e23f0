"""Each table of a report as CSV, and each figure as SVG and PNG, for a manuscript."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from monai_breast.data.files import replacing, write_bytes, write_table
from monai_breast.reports.pages import data_uri, svg_bytes
from monai_breast.reports.tables import Table

_DPI = 300


def _typeset(estimate: Sequence[str]) -> str:
    """With a true minus sign and no plus, which a spreadsheet would take for a formula."""
    return " ".join(estimate).replace("+", "").replace("-", "\N{MINUS SIGN}")


class ReportFiles:
    """The template passes everything that it shows through here, so the files are always the page's."""

    def __init__(self, folder: Path, marks: Sequence[str]) -> None:
        self.folder, self.note = folder, ", ".join(marks)

    def table(self, name: str, table: Table) -> Table:
        columns = ["", *table["columns"], *["note"] * bool(self.note)]
        cells = ([cell if isinstance(cell, str) else _typeset(cell) for cell in row] for row in table["rows"])
        write_table(
            self.folder / "tables" / f"{name}.csv",
            [columns, *([*row, *[self.note] * bool(self.note)] for row in cells)],
        )
        return table

    def figure(self, name: str, figure: Figure) -> str:
        """Returns the `src` of its picture."""
        svg = svg_bytes(figure)
        write_bytes(self.folder / "figures" / f"{name}.svg", svg)
        figure.set_layout_engine("none")  # it is laid out already, which takes as long as drawing it
        with replacing(self.folder / "figures" / f"{name}.png") as partial:
            figure.savefig(partial, format="png", dpi=_DPI, pil_kwargs={"compress_level": 1})
        return data_uri(svg, "svg+xml")
