"""Bilateral cropping: one square picture of each breast from an axial chest CT slice."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import cv2
import numpy as np
import torch
from monai.config import KeysCollection, NdarrayOrTensor
from monai.transforms import MapTransform, Transform
from monai.utils import convert_to_numpy

from monai_breast.errors import InputError
from monai_breast.transforms.audit_facts import audit_facts
from monai_breast.transforms.breast_boxes import anatomical_boxes, paper_boxes
from monai_breast.transforms.ct_slices import Slice
from monai_breast.transforms.torso import SOFT_TISSUE_WINDOW
from monai_breast.transforms.upright import Upright


class BilateralCrop(Transform):
    """Crop both breasts, anterior up. The patient's right comes first wherever a header says.

    Args:
        size: Side of each crop, in pixels.
        method: `anatomical`, or `paper` for the recipe of the paper's section 2.7.
        window: Width and level that turn Hounsfield units into grey levels.
        mirror: Whether to flip the second crop, so that a symmetric patient gives two equal crops.
    """

    def __init__(
        self,
        size: int = 224,
        method: str = "anatomical",
        window: Sequence[float] = SOFT_TISSUE_WINDOW,
        mirror: bool = True,
    ) -> None:
        if method not in ("anatomical", "paper"):
            raise InputError(f"The crop method is 'anatomical' or 'paper', not {method!r}.")
        self.size, self.method, self.mirror = size, method, mirror
        self.window = (float(window[0]), float(window[1]))

    def __call__(self, data: Slice | NdarrayOrTensor) -> torch.Tensor:
        """Crops of shape (2, size, size), 8-bit.

        An array has shape (rows, columns). It is in Hounsfield units if it has negative values, else from 0 to 255.
        """
        return torch.from_numpy(self.crop(_as_slices(data)[0])[0])

    def crop(self, one: Slice) -> tuple[np.ndarray, list[dict[str, Any]]]:
        """The two crops, and for each its side and its box in the stored picture."""
        grey = one.grey(self.window)
        if self.method == "paper":
            upright = one.upright or Upright()
            picture = upright.apply(grey)
            boxes = paper_boxes(picture)
        else:
            upright = one.upright or Upright.from_anatomy(one.torso)
            grey = one.torso.without_clutter(grey)
            picture = upright.apply(grey)
            boxes = anatomical_boxes(upright.apply(one.torso.mask), picture.shape)
        records = [
            {"side": side, "anterior": upright.anterior, "oriented_by": upright.source}
            | dict(zip(("x0", "y0", "x1", "y1"), upright.stored_box(box, picture.shape), strict=True))
            for side, box in zip("RL" if upright.source == "header" else "AB", boxes, strict=True)
        ]
        first, second = (self._resized(picture[y0:y1, x0:x1]) for x0, y0, x1, y1 in boxes)
        return np.stack([first, second[:, ::-1] if self.mirror else second]), records

    def _resized(self, crop: np.ndarray) -> np.ndarray:
        interpolation = cv2.INTER_AREA if min(crop.shape) > self.size else cv2.INTER_LINEAR
        return cv2.resize(crop, (self.size, self.size), interpolation=interpolation)


class BilateralCropd(MapTransform):
    """Dictionary form of `BilateralCrop`, for a list of `Slice` or an array of shape (slices, rows, columns).

    The key becomes a bag of shape (slices, 2, size, size). Beside it, `{key}_crops` describes each crop,
    `{key}_searched` says whether any slice was found by searching a volume, and `{key}_digests` and `{key}_audit` serve
    the checks for duplicates and shortcuts.
    """

    def __init__(
        self,
        keys: KeysCollection,
        size: int = 224,
        method: str = "anatomical",
        window: Sequence[float] = SOFT_TISSUE_WINDOW,
        mirror: bool = True,
    ) -> None:
        super().__init__(keys)
        self.cropper = BilateralCrop(size, method, window, mirror)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        case = dict(data)
        for key in self.key_iterator(case):
            slices, pairs, crops, problems = _as_slices(case[key]), [], [], {}
            for one in slices:
                try:
                    pair, records = self.cropper.crop(one)
                except InputError as error:
                    problems[one.row] = f"row {one.row}: {one.file} (slice {one.number}): {error}"
                    continue
                pairs.append(pair)
                crops += [{"slice": one.number, "row": one.row, "file": one.file, **record} for record in records]
            if problems:
                raise InputError(*problems.values())
            case[key] = torch.from_numpy(np.stack(pairs))
            case[f"{key}_crops"] = crops
            case[f"{key}_searched"] = any(one.searched for one in slices)
            case[f"{key}_digests"] = {one.digest(): one.row for one in slices}
            greys, uids = [one.grey() for one in slices], (one.uid for one in slices)
            case[f"{key}_audit"] = audit_facts(greys, uids, slices[0].vendor, len(slices))
        return case


def _as_slices(data: Any) -> list[Slice]:
    if isinstance(data, Slice | list):
        return data if isinstance(data, list) else [data]
    array = convert_to_numpy(data)
    stack = array.reshape(-1, *array.shape[-2:])
    return [Slice(pixels, bool(array.min() < 0), number=number) for number, pixels in enumerate(stack, start=1)]
