"""The MRI preview: each lesion's box on each sequence, the network's planes, and the time-intensity curve."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from monai_breast.data.boxes import Box
from monai_breast.data.files import write_csv
from monai_breast.data.images.volume import Volume
from monai_breast.data.manifest import Case
from monai_breast.engines.lesions import PLANES, CollateLesions, PrepareLesions
from monai_breast.errors import InputError
from monai_breast.reports.pages import PREVIEW_TITLE, open_preview, write_page
from monai_breast.transforms.lesion_crop import WHITE_ADC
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
_CONTEXT_MM = 55
_ORANGE = "#e69f00"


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
    figure = Figure(figsize=(12, 3.5))
    grid = figure.add_gridspec(
        2, 5, left=0, right=0.99, bottom=0.06, top=0.92, wspace=0.03, hspace=0.03, height_ratios=(3, 1)
    )
    for at, name in enumerate(names):
        _draw_slice(figure.add_subplot(grid[0, at], title=name.upper()), placed[name], box, WHITE_ADC * (name == "adc"))
        strip = figure.add_subplot(grid[1, at], xticks=[], yticks=[], frameon=False)
        strip.imshow(np.hstack(planes[at]), cmap="gray", vmin=0, vmax=1, interpolation="bilinear")
        strip.set_xticks((np.arange(3) + 0.5) * planes.shape[-1], PLANES, fontsize="small")
        strip.tick_params(length=0)
        by_header = placed[name].moved(np.array(facts.get(f"{name}_shift", np.zeros(3))))
        facts[f"{name}_box"] = box.index_bounds(by_header).ravel().tolist()
    if "curve" in facts:
        _draw_curve(figure.add_axes((0.2 * len(names) + 0.045, 0.16, 0.15, 0.76), title="Signal"), facts)
        facts["early_phase"] += 1
        facts |= {name: " ".join(f"{mean:.6g}" for mean in facts[name]) for name in ("curve", "box_curve")}
    buffer = BytesIO()
    figure.savefig(buffer, format="png", dpi=93)
    facts |= {name: cropped.get(name) for name in ("tic_initial", "tic_delayed", "size_mm")}
    facts["doubts"] = "; ".join(cropped["image_doubts"])
    return LesionPreview(buffer.getvalue(), {name: _cell(facts.get(name)) for name in _COLUMNS})


def _cell(value: Any) -> Any:
    if isinstance(value, list):
        return " ".join(str(_cell(one)) for one in value)
    return "" if value is None else round(value, 1) if isinstance(value, float) else value


def _draw_slice(axes: Axes, volume: Volume, box: Box, white: float) -> None:
    """The stored slice through the box's centre, as a viewer shows it."""
    (left, top, _), (right, bottom, _) = box.index_bounds(volume)
    column, row, number = volume.indices(box.centre)
    number = int(np.clip(round(number), 0, volume.shape[2] - 1))
    pixels, (width, height, _) = volume.read(np.s_[number : number + 1, :, :])[0], volume.spacing
    axes.imshow(pixels, cmap="gray", vmin=0, vmax=white or np.percentile(pixels, 99.9), aspect=height / width)
    axes.add_patch(Rectangle((left, top), right - left, bottom - top, fill=False, color=_ORANGE))
    reach = max(_CONTEXT_MM, 0.75 * box.size.max())
    axes.set(xticks=[], yticks=[], facecolor="black")
    axes.set(xlim=(column - reach / width, column + reach / width), ylim=(row + reach / height, row - reach / height))


def _draw_curve(axes: Axes, facts: Mapping[str, Any]) -> None:
    phases = np.arange(1, len(facts["curve"]) + 1)
    axes.plot(phases, facts["curve"], "-o", color=_ORANGE, markevery=[facts["early_phase"]], label="Hottest tenth")
    axes.plot(phases, facts["box_curve"], color="grey", label="Whole box")
    axes.set(xlabel="Phase; the dot is early", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(loc="lower right", fontsize="x-small", frameon=False)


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
