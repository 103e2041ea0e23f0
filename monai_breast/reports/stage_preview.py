"""The CEM preview: each mammogram with its mask's outline, then each stage of its preprocessing."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from monai_breast.data.case_rows import image_stem
from monai_breast.data.files import read_json, write_bytes, write_json
from monai_breast.data.manifest import Case
from monai_breast.data.paths import content_digest
from monai_breast.errors import InputError
from monai_breast.reports.pictures import BLUE, ORANGE, coloured, png, side_by_side
from monai_breast.reports.preview_folder import PreviewFolder
from monai_breast.transforms.grey import as_bytes, channels, fitted_within, resized

_COLUMNS = ("case_id", "row", "mask", "view", "chest_wall", "muscle", "breast_share", "doubts")
_PANEL = 224
_OUTLINES = {"image_tissue": BLUE, "image_mask": ORANGE}


@dataclass(frozen=True)
class StagePreview:
    """PNGs of the stages side by side and of the mask, with the facts for the table."""

    picture: bytes
    mask: bytes
    facts: dict[str, Any]


def preview_stages(found: Mapping[str, Any], stages: Mapping[str, Any]) -> StagePreview:
    """From a case just after `BreastMaskd`, and the named pictures of shape (1, height, width) that follow."""
    whole = fitted_within(as_bytes(channels(found["image"])[0]), _PANEL)
    outlined = coloured(whole)
    for key, colour in _OUTLINES.items():
        small = cv2.resize(channels(found[key])[0].view(np.uint8), whole.shape[::-1], interpolation=cv2.INTER_NEAREST)
        cv2.drawContours(outlined, cv2.findContours(small, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0], -1, colour)
    panels = {"Image and mask": np.pad(outlined, ((0, _PANEL - len(whole)), (0, _PANEL - whole.shape[1]), (0, 0)))}
    for title, image in stages.items():
        panels[title] = coloured(resized(as_bytes(channels(image)[0]), _PANEL, _PANEL))
    mask = channels(found["image_mask"])[0]
    facts = {name: found[f"image_{name}"] for name in ("view", "chest_wall", "muscle")}
    facts |= {"breast_share": round(float(mask.mean()), 3), "doubts": "; ".join(found["image_doubts"])}
    return StagePreview(png(side_by_side(list(panels.values()), list(panels))), png(mask * np.uint8(255)), facts)


def write_stages(folder: PreviewFolder, previews: Iterable[StagePreview | InputError], **about: Any) -> None:
    """With the masks."""
    ledger = folder.pictures / "masks.json"  # by which a later preview tells our masks from edited ones
    written, names, rows = read_json(ledger) if ledger.exists() else {}, _mask_names(folder.cohort.cases), []
    for number, case, preview in folder.shown(previews):
        name, facts = names[number], dict(preview.facts)
        path = folder.root / "masks" / name
        if not path.exists() or written.get(name) == content_digest(path) or path.read_bytes() == preview.mask:
            write_bytes(path, preview.mask)
            written[name] = content_digest(path)
        elif str(path.resolve()) not in case["mask"]:
            kept = "its file in masks was edited and is kept, but is used only if the mask column lists it"
            facts["doubts"] = "; ".join(filter(None, [facts["doubts"], kept]))
        place = {"row": case["rows"][0], "mask": f"masks/{name}", "src": folder.add_picture(preview.picture, number)}
        rows.append({"case_id": case["case_id"], **place, **facts})
    write_json(ledger, written)
    folder.finish("stage_preview.html", _COLUMNS, rows, **about)


def _mask_names(cases: Sequence[Case]) -> list[str]:
    """The image's stem; then the case id, and then the row, if names would clash on a disk that ignores case."""
    names = [image_stem(case["image"][0] or "") for case in cases]
    ids = [re.sub(r"[^\w.-]+", "_", case["case_id"])[-100:] for case in cases]
    for additions in (ids, [case["rows"][0] for case in cases]):
        uses = Counter(name.casefold() for name in names)
        names = [
            f"{name}_{more}" if uses[name.casefold()] > 1 else name for name, more in zip(names, additions, strict=True)
        ]
    return [f"{name}.png" for name in names]
