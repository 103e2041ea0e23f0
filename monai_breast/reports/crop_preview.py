"""The BAA-MIL preview: each slice with its boxes, beside the crops that the network gets."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from monai_breast.data.manifest import describe_rows
from monai_breast.errors import InputError
from monai_breast.reports.pictures import BLUE, ORANGE, coloured, png
from monai_breast.reports.preview_folder import PreviewFolder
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


def write_crops(folder: PreviewFolder, previews: Iterable[CasePreview | InputError]) -> None:
    cases, rows = [], []
    for number, case, preview in folder.shown(previews):
        figures = [
            {"src": folder.add_picture(picture, number, index), "crops": preview.crops[2 * index : 2 * index + 2]}
            for index, picture in enumerate(preview.pictures)
        ]
        about = {"id": case["case_id"], "rows": describe_rows(case["rows"]), "figures": figures}
        cases.append(about | {"skipped": preview.skipped, "searched": preview.searched})
        rows += [{"case_id": case["case_id"], **crop} for crop in preview.crops]
    folder.finish("crop_preview.html", _COLUMNS, rows, cases=cases)
