"""Single images, from dataset to network."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from monai.engines import PrepareBatch
from torch.utils.data import Sampler

from monai_breast.data.manifest import Case
from monai_breast.networks.selection import sent

_TARGETS = ("label", "abnormal", "concept_labels")


def collate_images(cases: Sequence[Mapping[str, Any]]) -> dict[str, torch.Tensor]:
    targets = {key: torch.tensor([case[key] for case in cases]) for key in _TARGETS if key in cases[0]}
    return {"image": torch.stack([case["image"] for case in cases])} | targets


class PrepareImages(PrepareBatch):
    """Move 8-bit images to the device, and scale and augment them there."""

    def __init__(self, augmentation: Callable[[torch.Tensor], torch.Tensor] | None = None) -> None:
        self.augmentation = augmentation

    def __call__(
        self, batchdata: dict[str, torch.Tensor], device: Any = None, non_blocking: bool = False, **kwargs: Any
    ) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
        target = {key: sent(value, device) for key, value in batchdata.items()}
        images = target.pop("image") / 255
        return self.augmentation(images) if self.augmentation else images, target


class Undersampler(Sampler[int]):
    """Shuffles the rarer class with at most `ratio` times as many of the other, drawn afresh for each epoch."""

    def __init__(self, cases: Sequence[Case], ratio: float | None = 2.0) -> None:
        labels = torch.tensor([case["label"] for case in cases])
        self.rare, self.common = sorted((torch.where(labels == label)[0] for label in (0, 1)), key=len)
        self.kept = min(len(self.common), round(ratio * len(self.rare))) if ratio else len(self.common)

    def __len__(self) -> int:
        return len(self.rare) + self.kept

    def __iter__(self) -> Iterator[int]:
        drawn = torch.cat([self.rare, self.common[torch.randperm(len(self.common))[: self.kept]]])
        yield from drawn[torch.randperm(len(drawn))].tolist()
