"""A breast mask after LIBRA's steps, from pixels alone: skin line, side, abdominal fold and pectoral muscle."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from monai.config import NdarrayOrTensor
from monai.transforms import MapTransform, Transform

from monai_breast.data.layouts import parse_view
from monai_breast.errors import InputError
from monai_breast.transforms.grey import channels, like
from monai_breast.transforms.morphology import bounds, hull, largest
from monai_breast.transforms.pectoral import find_muscle
from monai_breast.transforms.skin_line import enlarged, wall_contacts, working_copy, working_tissue

MAY_BE_NEGATIVE = "it may be a negative"
# LIBRA always cuts along some line, which can erase a posterior lesion. We ask for an edge that can be seen, and
# for a clearer one the more it would take: scatter draws a faint arc through many recombined images.
_LEAST_SUPPORT, _USUAL_SHARE = 0.3, 0.15


@dataclass(frozen=True)
class Breast:
    """What was found. Both masks are boolean, at the picture's size.

    Attributes:
        mask: The breast without muscle and abdominal fold.
        tissue: All inside the skin line.
        chest_wall: The side of the picture, `left` or `right`.
        muscle_removed: False on CC views, and where no edge of the muscle is visible.
        doubts: Reasons to look at this mask.
    """

    mask: np.ndarray
    tissue: np.ndarray
    chest_wall: str
    muscle_removed: bool
    doubts: list[str]


def find_breast(plane: np.ndarray, view: str | None = None) -> Breast:
    """Mask a picture of shape (rows, columns) and any range, in which tissue is brighter than air.

    Args:
        plane: Upright, with the chest wall on either side.
        view: `CC`, `MLO` or None. No muscle is looked for on a CC view.
    """
    grey = working_copy(plane)
    tissue = working_tissue(grey)
    if not tissue.any():
        raise InputError("no breast was found in it. Check that it is a mammogram, bright on a dark background.")
    left, right = wall_contacts(tissue)
    turn = np.s_[:, :: 1 if left >= right else -1]
    grey, tissue = np.ascontiguousarray(grey[turn]), np.ascontiguousarray(tissue[turn])
    doubts = _outline_doubts(grey, tissue)
    mask, muscle_removed = _without_abdomen(tissue), False
    if parse_view(view or "") != "CC":
        muscle = find_muscle(grey, mask)
        share = muscle.mask.sum() / mask.sum()
        margin = muscle.support - _LEAST_SUPPORT - max(0, share - _USUAL_SHARE)
        muscle_removed = bool(margin > 0)
        if muscle_removed:
            doubts += ["the muscle's edge is faint"] * bool(margin < 0.05)
            doubts += ["the muscle is unusually large"] * bool(share > 0.35)
            mask = largest(mask & ~muscle.mask)
    return Breast(
        enlarged(mask[turn], plane.shape),
        enlarged(tissue[turn], plane.shape),
        "left" if left >= right else "right",
        muscle_removed,
        doubts,
    )


def _outline_doubts(grey: np.ndarray, tissue: np.ndarray) -> list[str]:
    inside, (wall, front) = np.median(grey[tissue]), wall_contacts(tissue)
    outside = grey[~tissue & (grey > 1)]  # black padding and redactions say nothing about the air
    low, middle = np.percentile(outside, [20, 50]) if len(outside) > 0.5 * (~tissue).sum() else (0, 0)
    checks = {
        MAY_BE_NEGATIVE: inside > 240 or middle > inside,
        "the background does not look like air": middle - low > 0.15 * (inside - middle),
        "the breast is very small": tissue.mean() < 0.06,
        "almost no air is in view": tissue.mean() > 0.94,
        "the outline is ragged or hollow": tissue.sum() < 0.82 * hull(tissue).sum(),
        "the chest wall's side is unclear": wall < max(front + 0.15, max(wall_contacts(tissue.T)) - 0.1),
    }
    return [doubt for doubt, applies in checks.items() if applies]


def _without_abdomen(tissue: np.ndarray) -> np.ndarray:
    """Cut from the deepest notch of the lower skin line to the chest wall, which is on the left."""
    x0, y0, x1, y1 = bounds(tissue)
    rim = hull(tissue)
    depth = cv2.distanceTransform(np.pad(rim, ((0, 0), (0, 1))).view(np.uint8), cv2.DIST_L2, 3)[:, :-1]
    top, reach = y0 + round(0.7 * (y1 - y0)), x0 + round(0.4 * (x1 - x0))
    notches = (depth * ~tissue)[top:y1, x0 : reach + 1]
    row, column = np.unravel_index(notches.argmax(), notches.shape)
    if notches[row, column] < 0.025 * (y1 - y0):
        return tissue
    cut = tissue.copy()
    cut[top + row, : x0 + column] = False
    breast = largest(cut)
    return breast if 0.88 * tissue.sum() < breast.sum() < cut.sum() else tissue


class BreastMask(Transform):
    """The boolean mask of `find_breast` for each channel, whose first axis must be the picture's rows.

    MONAI's `LoadImage` swaps the axes of a PNG or JPEG unless it is given `reverse_indexing=False`.
    """

    def __call__(self, img: NdarrayOrTensor, view: str | None = None) -> NdarrayOrTensor:
        return like(img, [find_breast(plane, view).mask for plane in channels(img)])


class BreastMaskd(MapTransform):
    """Add `KEY_mask`, `KEY_tissue`, `KEY_chest_wall`, `KEY_muscle` and `KEY_doubts` for each one-channel picture.

    It reads `KEY_view` or else `view`, and keeps a `KEY_mask` that is there. MONAI's `MaskIntensityd` applies it.
    """

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        case = dict(data)
        for key in self.key_iterator(data):
            own, view = case.get(f"{key}_mask"), parse_view(case.get(f"{key}_view", case.get("view")) or "")
            skips_muscle = own is not None or view == "CC"
            try:
                found = find_breast(channels(case[key])[0], "CC" if skips_muscle else view)
            except InputError as error:
                raise InputError(f"{case.get(f'{key}_source', key)}: {error}") from error
            small = own is not None and bool((channels(own)[0][found.tissue] > 0).mean() < 0.4)
            doubts = found.doubts if own is None else ["your mask leaves out most of the breast"] * small
            facts = {
                "mask": like(case[key], [found.mask]) if own is None else own,
                "tissue": like(case[key], [found.tissue]),
                "chest_wall": found.chest_wall,
                "muscle": "removed" if found.muscle_removed else "not looked for" if skips_muscle else "no edge seen",
                "doubts": list(dict.fromkeys([*case.get(f"{key}_doubts", ()), *doubts])),
                "own_mask": own is not None,
                "small_mask": small,
            }
            case |= {f"{key}_{name}": value for name, value in facts.items()}
        return case
