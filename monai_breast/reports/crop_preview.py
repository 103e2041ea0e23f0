"""The BAA-MIL preview: each slice with its boxes, beside the crops that the network gets."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from monai_breast.data.files import write_csv
from monai_breast.data.manifest import Case, describe_rows
from monai_breast.errors import InputError
from monai_breast.reports.pages import PREVIEW_TITLE, open_preview, write_page
from monai_breast.reports.pictures import BLUE, ORANGE, coloured, png
from monai_breast.transforms.ct_slices import Slice

_COLUMNS = ("case_id", "slice", "side", "x0", "y0", "x1", "y1", "row", "file", "anterior", "oriented_by")
_COLOURS = (ORANGE, BLUE)


@dataclass(frozen=True)
class CasePreview:
    """One PNG for each slice, two records for each slice, the files left out, and whether it is a volume."""

    pictures: list[bytes]
    crops: list[dict[str, Any]]
    skipped: list[tuple[str, str]]
    searched: bool


def preview_case(slices: Sequence[Slice], cropped: Mapping[str, Any], window: tuple[float, float]) -> CasePreview:
    records, pictures = cropped["image_crops"], []
    for index, (one, pair) in enumerate(zip(slices, np.asarray(cropped["image"]), strict=True)):
        scale = len(pair[0]) / len(one.pixels)
        whole = cv2.resize(
            one.grey(window), (round(one.pixels.shape[1] * scale), len(pair[0])), interpolation=cv2.INTER_AREA
        )
        panels = list(map(coloured, (whole, *pair)))
        for crop, colour in zip(records[2 * index : 2 * index + 2], _COLOURS, strict=True):
            x0, y0, x1, y1 = (round(crop[name] * scale) for name in ("x0", "y0", "x1", "y1"))
            cv2.rectangle(panels[0], (x0, y0), (x1 - 1, y1 - 1), colour, 1)
        bars = [np.full((len(pair[0]), 4, 3), colour, dtype=np.uint8) for colour in _COLOURS]
        picture = np.hstack([panels[0], bars[0], panels[1], bars[1], panels[2]])
        pictures.append(png(picture))
    return CasePreview(
        pictures, records, sorted({file for one in slices for file in one.skipped}), cropped["image_searched"]
    )


def write_preview(
    folder: Path, cases: Sequence[Case], previews: Iterable[CasePreview | InputError], *, synthetic: bool
) -> list[str]:
    """Write the page, its pictures and the table, replacing an earlier preview. Returns the cases' problems."""
    pictures = open_preview(folder)
    shown, rows = [], []
    failed: list[str] = []
    for number, (case, preview) in enumerate(zip(cases, previews, strict=True)):
        if isinstance(preview, InputError):
            failed += preview.args
            continue
        figures = []
        for index, picture in enumerate(preview.pictures):
            (pictures / (name := f"case{number}_{index}.png")).write_bytes(picture)
            figures.append({"src": f"{pictures.name}/{name}", "crops": preview.crops[2 * index : 2 * index + 2]})
        shown.append(
            {
                "id": case["case_id"],
                "rows": describe_rows(case["rows"]),
                "figures": figures,
                "skipped": preview.skipped,
                "searched": preview.searched,
            }
        )
        rows += [{"case_id": case["case_id"], **crop} for crop in preview.crops]
    write_csv(folder / "preview.csv", _COLUMNS, rows)
    about = {"synthetic": synthetic, "signature": PREVIEW_TITLE}
    write_page(folder / "index.html", "crop_preview.html", cases=shown, failed=failed, **about)
    return failed
