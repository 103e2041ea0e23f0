"""An exam's mammograms as a bag of left-right pairs, which is what BAA-MIL reads."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from monai.transforms import Compose, Transform

from monai_breast.data.case_rows import Case
from monai_breast.data.layouts import LAYOUTS


class LoadPairsd(Transform):
    """From a case of `paired_cohort` to an `image` of shape (views, 2, height, width), the right breast mirrored.

    Args:
        steps: From the case of one mammogram to its image, of shape (1, height, width).
    """

    def __init__(self, steps: Sequence[Callable]) -> None:
        self.steps = Compose(steps)

    def __call__(self, data: Mapping[str, Any]) -> Case:
        columns = ("rows", *LAYOUTS["cem"].paths, "view")
        loaded = [self.steps({name: data[name][at] for name in columns}) for at in range(len(data["rows"]))]
        left, right = (torch.cat([one["image"] for one in loaded[side::2]]) for side in (0, 1))
        audits = [one["image_audit"] for one in loaded]
        return {
            **data,
            "image": torch.stack([left, right.flip(-1)], dim=1),
            "image_searched": False,
            "image_crops": [{"slice": at // 2 + 1, "side": side} for at, side in enumerate("LR" * len(left))],
            "image_doubts": [doubt for one in loaded for doubt in one["image_doubts"]],
            "image_digests": {digest: row for one in loaded for digest, row in one["image_digests"].items()},
            "image_audit": {
                "signatures": torch.cat([one["signatures"] for one in audits]),
                "uids": [uid for one in audits for uid in one["uids"]],
                "traits": audits[0]["traits"] | {"slice count": [len(left)]},
            },
        }
