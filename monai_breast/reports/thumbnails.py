"""A prepared case as one small picture, for contact sheets and a report's worst errors."""

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np

from monai_breast.reports.pictures import jpeg
from monai_breast.transforms.grey import as_bytes
from monai_breast.transforms.lesion_steps import IMAGE_SEQUENCES

_HEIGHT = 160


def thumbnail(case: Mapping[str, Any], key: str = "image") -> bytes:
    """A JPEG: a mammogram in its own proportions, a bag's middle pair of crops, or a lesion's axial planes."""
    if key not in case:
        planes = [np.asarray(case[name][0, case[name].shape[1] // 2]) for name in IMAGE_SEQUENCES if name in case]
        picture = np.vstack(
            [np.hstack([*planes, *[0 * planes[0]] * 3][at : at + 2]) for at in range(0, len(planes), 2)]
        )
    else:
        image = np.asarray(case[key])
        picture = np.hstack(image[len(image) // 2]) if image.ndim == 4 else as_bytes(image[0])
    height, width = case.get(f"{key}_shape", picture.shape)
    scale = _HEIGHT / max(height, width / 1.5)
    small = cv2.resize(
        picture, (max(1, round(width * scale)), max(1, round(height * scale))), interpolation=cv2.INTER_AREA
    )
    return jpeg(small)
