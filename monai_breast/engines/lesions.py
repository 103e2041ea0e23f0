"""MRI lesions, from dataset to network."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from monai.engines import PrepareBatch
from torch.nn import functional

from monai_breast.data.concepts import UNKNOWN
from monai_breast.data.lesion_cells import KINETICS
from monai_breast.networks.selection import sent

PLANES = ("axial", "coronal", "sagittal")
# For each plane, the directions in LPS of its columns and of its rows.
PLANE_AXES = (((1, 0, 0), (0, 1, 0)), ((1, 0, 0), (0, 0, -1)), ((0, 1, 0), (0, 0, -1)))


class CollateLesions:
    """Stack the cubes of the chosen `sequences`, with zeros for those that a lesion lacks.

    A lesion's corrections count only under the key `given`, which no study sets.
    """

    def __init__(self, sequences: Sequence[str]) -> None:
        self.images = [name for name in sequences if name != "tic"]

    def __call__(self, lesions: Sequence[Mapping[str, Any]]) -> dict[str, torch.Tensor]:
        blank = torch.zeros_like(lesions[0]["ce"])
        cubes = [lesion.get(name, blank) for lesion in lesions for name in self.images]
        kinetics = torch.tensor(
            [[one.get(f"tic_{part}") == name for part in KINETICS for name in KINETICS[part]] for one in lesions]
        )
        has = torch.tensor([[name in lesion for name in self.images] for lesion in lesions], dtype=torch.bool)
        labels = torch.tensor([lesion["concept_labels"] for lesion in lesions])
        return {
            "image": torch.cat([blank[:0], *cubes]).view(len(lesions), len(self.images), *blank.shape[1:]),
            "present": torch.cat([has, kinetics.any(dim=1, keepdim=True)], dim=1),
            "kinetics": kinetics.float(),
            "size": torch.tensor([lesion["size_mm"] for lesion in lesions]),
            "corrections": torch.tensor([lesion.get("given") or [UNKNOWN] * labels.shape[1] for lesion in lesions]),
            "label": torch.tensor([lesion["label"] for lesion in lesions]),
            "concept_labels": labels,
        }


class PrepareLesions(PrepareBatch):
    """Move 8-bit cubes to the device, and sample the network's input from them there.

    Args:
        planes: How many of the three planes through the centre to take, or 0 for the whole cube. Of fewer than
            three, each lesion gets its own draw.
        augmentation: A `RandLesionAugment`. One movement applies to all sequences of a lesion.
    """

    def __init__(self, planes: int = 3, augmentation: Any = None) -> None:
        self.planes, self.augmentation = planes, augmentation

    def __call__(
        self, batchdata: dict[str, torch.Tensor], device: Any = None, non_blocking: bool = False, **kwargs: Any
    ) -> tuple[torch.Tensor, dict[str, torch.Tensor], tuple, dict[str, torch.Tensor]]:
        batch = {key: value if key == "present" else sent(value, device) for key, value in batchdata.items()}
        target = {key: batch.pop(key) for key in ("label", "concept_labels")}
        images = batch.pop("image").float()
        if images.numel() and (self.planes or self.augmentation):
            points = self._points(len(images), images.shape[-1], images.device)
            points = self.augmentation.move(points) if self.augmentation else points
            images = functional.grid_sample(images, points, align_corners=False)
        images = images / 255
        return self.augmentation.degrade(images) if self.augmentation else images, target, (), batch

    def _points(self, count: int, side: int, device: torch.device) -> torch.Tensor:
        """Where to sample, from -1 to 1: shape (n, planes or depth, side, side, 3)."""
        line = (2 * torch.arange(side, device=device) + 1) / side - 1
        if not self.planes:
            return torch.stack(torch.meshgrid(line, line, line, indexing="ij")[::-1], dim=-1).expand(
                count, -1, -1, -1, -1
            )
        flat = torch.stack(torch.meshgrid(line, line, indexing="xy"), dim=-1)
        planes = flat @ sent(torch.tensor(PLANE_AXES, dtype=line.dtype), device)[:, None]
        if self.planes == len(PLANES):
            return planes.expand(count, -1, -1, -1, -1)
        return planes[torch.rand(count, len(PLANES), device=device).argsort(dim=1)[:, : self.planes]]
