"""The network's inputs: one cube of each sequence, the kinetics and the lesion's size."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from monai_breast.data.lesion_cells import KINETICS
from monai_breast.errors import InputError
from monai_breast.transforms.audit_facts import audit_facts
from monai_breast.transforms.lesion_steps import IMAGE_SEQUENCES, LesionTransform
from monai_breast.transforms.resampling import sample_box

WHITE_ADC = 3.0  # in 10⁻³ mm²/s, that of free water
_WHITE_PERCENTILE = 99.7


class CropLesiond(LesionTransform):
    """Replace each sequence with an 8-bit cube of shape (1, size, size, size), along z, y and x of LPS.

    The cube is on the box's longest side, which is kept as `size_mm`. ADC has one scale for all lesions. The others
    have no unit, so they run from 0 to their cube's brightest tissue. `dce` and `box` are dropped.

    Args:
        size: Voxels a side.
        margin: Millimetres around the box.
        sequences: The inputs that are expected, for the check that one class does not lack them more often.
    """

    def __init__(self, size: int = 64, margin: float = 5.0, sequences: Sequence[str] = ()) -> None:
        self.size, self.margin, self.sequences = size, margin, sorted(sequences)

    def change(self, lesion: dict[str, Any]) -> None:
        box, row = lesion.pop("box"), lesion.get("rows", [None])[0]
        scans = (*(lesion["dce"].phases if lesion.get("dce") else ()), lesion["ce"])
        middles = [one.middle_slice() for one in scans]
        lesion["image_audit"] = audit_facts(
            middles[-1:], (one.uid for one in scans), scans[-1].vendor, scans[-1].shape[2]
        )
        lesion["image_digests"] = {hashlib.sha256(middle.data).hexdigest(): row for middle in middles if np.ptp(middle)}
        lesion.pop("dce", None)
        lesion["size_mm"], lesion["facts"]["centre"] = float(box.size.max()), box.centre.tolist()
        lesion["facts"]["box_size"] = box.size.tolist()
        for name in IMAGE_SEQUENCES:
            if volume := lesion.pop(name, None):
                values = sample_box(volume, box.cube(self.margin), self.size).pixels()
                if values.max() <= 0:
                    raise InputError(f"its {name}, {volume.name}, is blank around the box. Check both.")
                brightest = np.percentile(values[::2, ::2, ::2], _WHITE_PERCENTILE)
                white = WHITE_ADC if name == "adc" else brightest if brightest > 0 else values.max()
                lesion[name] = torch.from_numpy(values[None] * np.float32(255 / white)).round_().clamp_(0, 255).byte()
        lesion |= {f"image_lacks_{name}": not has_input(lesion, name) for name in self.sequences}
        lesion["image_lacks_delayed"] = "tic" in self.sequences and not lesion.get("tic_delayed")


def has_input(lesion: Mapping[str, Any], name: str) -> bool:
    return any(lesion.get(f"tic_{part}") for part in KINETICS) if name == "tic" else lesion.get(name) is not None
