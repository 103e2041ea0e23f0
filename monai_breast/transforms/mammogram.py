"""From a case's files to its mammogram, or another single picture."""

import hashlib
from collections.abc import Hashable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.transforms import MapTransform

from monai_breast.data.case_rows import only_entry
from monai_breast.data.images import Image, read_image
from monai_breast.data.layouts import parse_view
from monai_breast.data.paths import visible_files
from monai_breast.errors import InputError
from monai_breast.transforms.audit_facts import audit_facts
from monai_breast.transforms.breast_mask import MAY_BE_NEGATIVE
from monai_breast.transforms.grey import as_bytes

_ANY_PICTURE = (None, "", "OT", "SC")  # screen captures come under the last two
_LEAST_SIDE = 64


class LoadPictured(MapTransform):
    """Replace a path with what a viewer shows: a tensor of shape (1, rows, columns), 8-bit or from 0 to 1.

    It adds `KEY_doubts`, `KEY_view` from the case's `view` or else the header, and `KEY_mask` if the case names a
    `mask` file. Like the path, those two may be lists of one, as a manifest gives them.

    Args:
        modalities: DICOM's words for those that it takes.
    """

    def __init__(self, keys: KeysCollection, modalities: Sequence[str], allow_missing_keys: bool = False) -> None:
        super().__init__(keys, allow_missing_keys)
        self.modalities = modalities

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        case = dict(data)
        for key in self.key_iterator(data):
            path, row, view, mask = (only_entry(case.get(name)) for name in (key, "rows", "view", "mask"))
            where = f"row {row}: " if row else ""
            try:
                image = _picture(Path(path))
                pixels, view = _grey_levels(image, self.modalities), parse_view(view or "") or image.view
                if mask:
                    case[f"{key}_mask"] = torch.from_numpy(_own_mask(Path(mask), pixels.shape))
            except InputError as error:
                raise InputError(f"{where}{error}") from error
            case[key], case[f"{key}_shape"] = torch.from_numpy(pixels), list(pixels.shape[1:])
            case[f"{key}_view"], case[f"{key}_source"] = view, f"{where}{Path(path).name}"
            case[f"{key}_digests"] = {hashlib.sha256(as_bytes(pixels[0]).data).hexdigest(): row}
            case[f"{key}_audit"] = audit_facts(list(pixels), image.uids, image.vendor, 1)
            case[f"{key}_doubts"] = _doubts(image)
        return case


class LoadMammogramd(LoadPictured):
    def __init__(self, keys: KeysCollection, allow_missing_keys: bool = False) -> None:
        super().__init__(keys, ("MG", "CR", "DX"), allow_missing_keys)  # scanned films come under the last two


def _picture(path: Path) -> Image:
    if path.is_dir() and len(list(islice(visible_files(path), 2))) > 1:
        raise InputError(f"{path.name} is a folder of several files. Give one file a row.")
    image = read_image(path)
    if len(image.pixels) > 1:
        raise InputError(f"{path.name} holds {len(image.pixels)} images. Give one mammogram a row.")
    return image


def _grey_levels(image: Image, modalities: Sequence[str]) -> np.ndarray:
    name, pixels = image.files[0].name, image.pixels
    if image.modality not in (*modalities, *_ANY_PICTURE):
        raise InputError(f"{name} has modality {image.modality}, not {modalities[0]}.")
    if min(pixels.shape[1:]) < _LEAST_SIDE:
        raise InputError(f"{name} is under {_LEAST_SIDE} pixels wide or high. Give the image, not its thumbnail.")
    low, high = pixels.min(), pixels.max()
    if low == high:
        raise InputError(f"{name} is blank. Export it again.")
    if not (low > -0.5 and high < 256):
        raise InputError(f"{name} runs from {low:.4g} to {high:.4g}, not within 0 to 255. Give DICOM, PNG or JPEG.")
    return pixels.copy() if pixels.dtype == np.uint8 else np.clip(pixels / np.float32(255), 0, 1)


def _doubts(image: Image) -> list[str]:
    sample = image.pixels[0, ::8, ::8]
    checks = {
        MAY_BE_NEGATIVE: (sample > 240).mean() > max(0.1, 3 * (sample < 15).mean()) and np.median(sample) > 128,
        "its header says that it is raw, for processing": image.for_processing,
    }
    return [doubt for doubt, applies in checks.items() if applies]


def _own_mask(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    pixels = _picture(path).pixels
    if pixels.shape != shape:
        sizes = [f"{one[2]} x {one[1]}" for one in (pixels.shape, shape)]
        raise InputError(f"the mask {path.name} is {sizes[0]} pixels, and its image {sizes[1]}. Make them match.")
    if not pixels.any():
        raise InputError(f"the mask {path.name} is black. Save it white on black, or leave the cell blank.")
    mask = pixels > (pixels.max() / 2 if path.suffix.lower() in (".jpg", ".jpeg") else 0)  # JPEG rings at outlines
    if mask.all():
        raise InputError(f"the mask {path.name} has no black pixel. Save it white on black, without transparency.")
    return mask
