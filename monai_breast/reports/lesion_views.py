"""A lesion's sequences as aligned slices, for its page and as its key image."""

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np

from monai_breast.data.boxes import Box
from monai_breast.data.prediction import Views
from monai_breast.engines.lesions import PLANE_AXES, PLANES
from monai_breast.reports.pictures import ORANGE, coloured, jpeg
from monai_breast.transforms.lesion_crop import WHITE_ADC
from monai_breast.transforms.resampling import sample_box

_PIXELS, _SLICES, _LEAST_FIELD_MM = 224, 9, 60
_EDGES = {"axial": "RALP", "coronal": "RSLI", "sagittal": "ASPI"}
_TITLES = {"ce": "Early contrast", "t2": "T2", "dwi": "DWI", "adc": "ADC"}


def lesion_views(placed: Mapping[str, Any]) -> Views:
    """From a lesion just before `CropLesiond`. The plane is the patient's that is nearest to the one scanned."""
    box, normal = placed["box"], placed["ce"].affine[:3, 2]
    plane = 2 - int(np.abs(normal).argmax())
    axes = np.column_stack([*PLANE_AXES[plane], np.cross(*PLANE_AXES[plane])]).astype(float)
    extent = np.ptp(box.points() @ axes, axis=0)
    field = max(_LEAST_FIELD_MM, 1.6 * extent[:2].max())
    region = Box(box.centre, np.array([field, field, extent[2]]), axes)

    def sampled(volume: Any) -> np.ndarray:
        return sample_box(volume, region, np.array([_PIXELS, _PIXELS, _SLICES])).pixels()

    stacks = {title: sampled(placed[name]) for name, title in _TITLES.items() if placed.get(name)}
    if dce := placed.get("dce"):
        before, early = (sampled(dce.phases[placed["facts"][f"{name}_phase"]]) for name in ("before", "early"))
        stacks = {"Subtraction": early - before} | stacks
    grey = {
        title: (255 * stack / (WHITE_ADC if title == "ADC" else max(np.percentile(stack, 99.8), 1e-9)))
        .clip(0, 255)
        .astype(np.uint8)
        for title, stack in stacks.items()
    }
    shares = (extent[:2] / field).tolist()
    slices = {title: [jpeg(one) for one in stack] for title, stack in grey.items()}
    return Views(PLANES[plane], _EDGES[PLANES[plane]], float(field), shares, slices, _key_image(grey, shares))


def _key_image(grey: Mapping[str, np.ndarray], shares: list[float]) -> bytes:
    low, high = (tuple(round(_PIXELS * (1 + side * share) / 2) for share in shares) for side in (-1, 1))
    panels = [coloured(stack[_SLICES // 2]) for stack in grey.values()]
    for panel, title in zip(panels, grey, strict=True):
        cv2.rectangle(panel, low, high, ORANGE)
        cv2.putText(panel, title, (6, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.5, ORANGE, 1, cv2.LINE_AA)
    return jpeg(np.hstack(panels))
