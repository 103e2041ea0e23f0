"""The MRI preview: each lesion's box on each sequence, the network's planes, and the time-intensity curve."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from monai_breast.engines.lesions import CollateLesions, PrepareLesions
from monai_breast.errors import InputError
from monai_breast.reports.lesion_strip import lesion_strip
from monai_breast.reports.preview_folder import PreviewFolder
from monai_breast.transforms.lesion_steps import IMAGE_SEQUENCES

_COLUMNS = (
    *("case_id", "curve", "tic_initial", "tic_delayed", "row", "box_curve", "times", "initial_percent"),
    *(
        "delayed_percent",
        "early_phase",
        "tic_given",
        "ordered_by",
        "timing",
        "size_mm",
        "centre",
        "b_value",
        "adc_source",
    ),
    *(f"{name}_box" for name in IMAGE_SEQUENCES),
    *(f"{name}_shift" for name in IMAGE_SEQUENCES[1:]),
    *("side", "left_out", "doubts"),
)


@dataclass(frozen=True)
class LesionPreview:
    """A PNG, and the cells of the lesion's row."""

    picture: bytes
    facts: dict[str, str]


def preview_lesion(placed: Mapping[str, Any], cropped: Mapping[str, Any]) -> LesionPreview:
    """From a lesion just before `CropLesiond`, and after it."""
    box, facts = placed["box"], dict(cropped["facts"])
    names = [name for name in IMAGE_SEQUENCES if name in cropped]
    planes = PrepareLesions()(CollateLesions(names)([{**cropped, "label": 0}]))[0][0].numpy()
    picture = lesion_strip(placed, dict(zip(names, planes, strict=True)), facts)
    for name in names:
        by_header = placed[name].moved(np.array(facts.get(f"{name}_shift", np.zeros(3))))
        facts[f"{name}_box"] = box.index_bounds(by_header).ravel().tolist()
    if "curve" in facts:
        facts["early_phase"] += 1
        facts |= {name: " ".join(f"{mean:.6g}" for mean in facts[name]) for name in ("curve", "box_curve")}
    facts |= {name: cropped.get(name) for name in ("tic_initial", "tic_delayed", "size_mm")}
    facts["doubts"] = "; ".join(cropped["image_doubts"])
    return LesionPreview(picture, {name: _cell(facts.get(name)) for name in _COLUMNS})


def _cell(value: Any) -> Any:
    if isinstance(value, list):
        return " ".join(str(_cell(one)) for one in value)
    return "" if value is None else round(value, 1) if isinstance(value, float) else value


def write_lesions(folder: PreviewFolder, previews: Iterable[LesionPreview | InputError]) -> None:
    rows = [
        one.facts | {"case_id": case["case_id"], "row": case["rows"][0], "src": folder.add_picture(one.picture, number)}
        for number, case, one in folder.shown(previews)
    ]
    folder.finish("lesion_preview.html", _COLUMNS, rows)
