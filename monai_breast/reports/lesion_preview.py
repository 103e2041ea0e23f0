"""The MRI preview: each lesion's box on each sequence, the network's planes, and the time-intensity curve."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from monai_breast.data.files import write_csv
from monai_breast.data.manifest import Case
from monai_breast.engines.lesions import CollateLesions, PrepareLesions
from monai_breast.errors import InputError
from monai_breast.reports.lesion_strip import lesion_strip
from monai_breast.reports.pages import PREVIEW_TITLE, open_preview, write_page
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


def write_lesions(
    folder: Path, cases: Sequence[Case], previews: Iterable[LesionPreview | InputError], *, synthetic: bool
) -> list[str]:
    """Write the page, its pictures and the table. Returns the cases' problems."""
    pictures, rows, failed = open_preview(folder), [], list[str]()
    for number, (case, preview) in enumerate(zip(cases, previews, strict=True)):
        if isinstance(preview, InputError):
            failed += preview.args
            continue
        (pictures / (picture := f"case{number}_0.png")).write_bytes(preview.picture)
        rows.append(
            preview.facts | {"case_id": case["case_id"], "row": case["rows"][0], "src": f"{pictures.name}/{picture}"}
        )
    write_csv(folder / "preview.csv", _COLUMNS, rows)
    rows.sort(key=lambda row: (not row["doubts"], row["row"]))
    about = {"signature": PREVIEW_TITLE, "synthetic": synthetic}
    write_page(folder / "index.html", "lesion_preview.html", rows=rows, failed=failed, **about)
    return failed
