"""Whether an image shows what a model reads, even if it has no header to say so. The constants are our own."""

from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np
from monai.transforms import Compose, Transform
from scipy.ndimage import center_of_mass

from monai_breast.data.boxes import Box
from monai_breast.data.images.volume import Volume
from monai_breast.errors import InputError
from monai_breast.transforms.breast_level import KeepBreastSlicesd
from monai_breast.transforms.ct_slices import LoadSlicesd, Slice
from monai_breast.transforms.grey import channels
from monai_breast.transforms.mammogram import LoadMammogramd
from monai_breast.transforms.morphology import bounds, dilated, hull, largest
from monai_breast.transforms.mri_sequences import LoadBoxd, volumes_of
from monai_breast.transforms.skin_line import SKIN_MARGIN, wall_contacts, working_copy, working_tissue


def check_mammogram(plane: np.ndarray) -> None:
    """A breast is cut off straight at the chest wall, narrows to the nipple, and lies in even air."""
    if fault := _mammogram_fault(working_copy(plane)):
        raise InputError(f"it does not look like a mammogram: {fault}. Give a whole, upright view, bright on dark.")


def _mammogram_fault(grey: np.ndarray) -> str | None:
    tissue = working_tissue(grey)
    inside, air = ~dilated(~tissue, SKIN_MARGIN) & tissue, ~dilated(tissue, SKIN_MARGIN)
    if not (inside.any() and air.any()):
        return "no breast stands out against air"
    (front, wall), level = sorted(wall_contacts(tissue)), np.median(grey[tissue])
    x0, y0, x1, y1 = bounds(tissue)
    reach, smooth = max(2, (x1 - x0) // 25), cv2.GaussianBlur(grey, (0, 0), 2)
    grain = np.abs(grey - smooth)
    edge = max(tissue[y0:y1, at : at + reach].any(axis=1).mean() for at in (x0, x1 - reach))
    faults = {
        "no chest wall runs down one side": wall < 0.65 or wall < front + 0.22 or edge < 0.55,
        "the outline is not a breast's": tissue.sum() < 0.78 * hull(tissue).sum(),
        "it has dark hollows, like lungs": (smooth[inside] < 0.3 * level).mean() > 0.2,
        "the background is not even air": np.median(grain[air]) > 0.02 * level or np.median(grey[air]) > 0.6 * level,
        "it is too coarse": np.median(grain[inside]) > 0.22 * level,
    }
    return next((fault for fault, applies in faults.items() if applies), None)


def check_chest(slices: Sequence[Slice]) -> None:
    """One slice is enough, since the breasts can reach below the lungs."""
    if not any(map(_shows_chest, slices)):
        raise InputError("it does not look like a chest CT: no slice shows a torso with a lung. Give axial slices.")


def _shows_chest(one: Slice) -> bool:
    """MRI is much brighter near its coil, and a torso in a round field of view leaves air in the corners."""
    try:
        mask, lungs, grey = one.torso.mask, one.torso.lungs, one.torso.grey
    except InputError:
        return False
    x0, y0, x1, y1 = bounds(mask)
    lopsided = np.subtract(center_of_mass(grey * mask), center_of_mass(mask)) / (y1 - y0, x1 - x0)
    compact = mask.sum() > 0.85 * hull(mask).sum() and mask.mean() < 0.92
    return bool(compact and largest(lungs).sum() > 0.03 * mask.sum() and np.linalg.norm(lopsided) < 0.15)


def check_breast_mri(volumes: Mapping[str, Volume], box: Box) -> None:
    """Of a lesion's scans by column, each on its slice through the box."""
    for name, volume in volumes.items():
        if fault := _mri_fault(volume, box, has_contrast=name in ("dce", "ce")):
            raise InputError(f"its {name} does not look like a breast MRI: {fault}.")


def _mri_fault(volume: Volume, box: Box, *, has_contrast: bool) -> str | None:
    """CT has much air at -1000, whereas a subtraction's noise lies both ways. Other sequences may be dark or noisy."""
    pixels, inside = volume.slice_through(box.centre), volume.around(box.points()).pixels()
    air, mirrored = ((np.abs(pixels - level) < 100).mean() for level in (-1000, 1000))
    faults = {
        f"its header says {volume.other_body_part}": volume.other_body_part,
        "it has air at -1000, as CT does": air > max(0.05, 3 * mirrored),
        "it is blank": np.ptp(pixels) == np.ptp(inside) == 0,
        "it shows only noise": has_contrast and np.diff(pixels).var() > 1.8 * pixels.var(),
        "the box lies in air": has_contrast and np.percentile(inside, 99) < 0.08 * np.percentile(pixels, 99),
    }
    return next((fault for fault, applies in faults.items() if applies), None)


class CheckScope(Transform):
    """Refuse a case whose loaded mammogram, CT slices or MRI volumes show something else."""

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        case = dict(data)
        try:
            if "image" not in case:
                check_breast_mri(dict(volumes_of(case)), case["box"])  # of a DCE, the last phase
            elif isinstance(case["image"], list):
                check_chest(case["image"])
            else:
                check_mammogram(channels(case["image"])[0])
        except InputError as error:
            raise InputError(f"row {case['rows'][0]}: {error}" if case.get("rows") else str(error)) from error
        return case


def guarded(steps: Compose) -> Compose:
    """A model's preprocessing, with that check once the images and any box are read, and a volume's slices chosen."""
    listed, loaders = list(steps.transforms), (LoadMammogramd, LoadSlicesd, KeepBreastSlicesd, LoadBoxd)
    read = [at for at, step in enumerate(listed) if isinstance(step, loaders)]
    return Compose([*listed[: read[-1] + 1], CheckScope(), *listed[read[-1] + 1 :]]) if read else steps
