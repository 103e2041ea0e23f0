"""The network's inputs: one cube of each sequence, the kinetics and the lesion's size."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from monai_breast.data.concepts import ConceptBank
from monai_breast.data.findings import read_findings
from monai_breast.data.lesion_cells import KINETICS
from monai_breast.errors import InputError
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
        box, reference = lesion.pop("box"), lesion["dce"].phases[0] if lesion.get("dce") else lesion["ce"]
        middle = reference.read(np.s_[reference.shape[2] // 2 : reference.shape[2] // 2 + 1, :, :])
        row = lesion.get("rows", [None])[0]
        lesion["image_digests"] = {hashlib.sha256(middle.data).hexdigest(): row} if np.ptp(middle) else {}
        lesion.pop("dce", None)
        lesion["size_mm"], lesion["facts"]["centre"] = float(box.size.max()), box.centre.tolist()
        for name in IMAGE_SEQUENCES:
            if volume := lesion.pop(name, None):
                values = sample_box(volume, box.cube(self.margin), self.size).pixels()
                if values.max() <= 0:
                    raise InputError(f"its {name}, {volume.name}, is blank around the box. Check both.")
                brightest = np.percentile(values[::2, ::2, ::2], _WHITE_PERCENTILE)
                white = WHITE_ADC if name == "adc" else brightest if brightest > 0 else values.max()
                lesion[name] = torch.from_numpy(values[None] * np.float32(255 / white)).round_().clamp_(0, 255).byte()
        lesion |= {f"image_lacks_{name}": not has_input(lesion, name) for name in self.sequences}


def has_input(lesion: Mapping[str, Any], name: str) -> bool:
    return any(lesion.get(f"tic_{part}") for part in KINETICS) if name == "tic" else lesion.get(name) is not None


class LabelConceptsd(LesionTransform):
    """Add `concept_labels` from the kinetics, then `concepts`, then `corrections`; and `concept_corrections` alone.

    Each is a list in the bank's order, with 1, 0, or -1 for unknown.
    """

    def __init__(self, bank: Mapping[str, Any]) -> None:
        self.bank = ConceptBank(**bank)

    def change(self, lesion: dict[str, Any]) -> None:
        measured = (f"{part}.{lesion.get(f'tic_{part}')}" for part in KINETICS)
        kinetics = {concept: True for concept in measured if concept in self.bank.concepts}
        labels, corrections = (
            read_findings(lesion.pop(name, None) or {}, lesion.get("case_id")) for name in ("concepts", "corrections")
        )
        lesion["concept_labels"] = self.bank.encode(kinetics, labels, corrections)
        lesion["concept_corrections"] = self.bank.encode(corrections)
