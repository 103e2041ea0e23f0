"""Bags of slices, from dataset to network."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from monai.engines import PrepareBatch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import Dataset

from monai_breast.networks.selection import padded, sent


def collate_bags(cases: Sequence[Mapping[str, Any]]) -> dict[str, torch.Tensor]:
    """Join bags end to end, with a mask of shape (cases, longest bag) that says where each slice belongs."""
    return {
        "image": torch.cat([case["image"] for case in cases]),
        "mask": pad_sequence([torch.ones(len(case["image"]), dtype=torch.bool) for case in cases], batch_first=True),
        "label": torch.tensor([case["label"] for case in cases]),
        "searched": torch.tensor([case["image_searched"] for case in cases]),
    }


class PrepareBags(PrepareBatch):
    """Move 8-bit slices to the device, scale and augment them there, and only then pad them into bags."""

    def __init__(self, augmentation: Callable[[torch.Tensor], torch.Tensor] | None = None) -> None:
        self.augmentation = augmentation

    def __call__(
        self, batchdata: dict[str, torch.Tensor], device: Any = None, non_blocking: bool = False, **kwargs: Any
    ) -> tuple[torch.Tensor, dict[str, torch.Tensor], tuple, dict[str, torch.Tensor]]:
        slices = sent(batchdata["image"], device) / 255
        bags = padded(self.augmentation(slices) if self.augmentation else slices, batchdata["mask"], 0.0)
        target = {key: sent(batchdata[key], device) for key in ("label", "searched")}
        return bags, target, (), {key: batchdata[key] for key in ("mask", "searched")}


class SingleCrops(Dataset):
    """Each crop as a bag of its own, for the per-crop baseline. A volume stays whole: its crops have no label."""

    def __init__(self, bags: Any) -> None:
        self.bags = bags
        self.transform = bags.transform  # so that the trainer can seed it
        self.places: list[tuple[int, slice]] = []
        for index in range(len(bags)):
            case = bags[index]
            count = case["image"].shape[:2].numel()
            parts = [slice(None)] if case["image_searched"] else [slice(crop, crop + 1) for crop in range(count)]
            self.places += [(index, part) for part in parts]

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, index: int) -> dict[str, Any]:
        place, part = self.places[index]
        case = self.bags[place]
        return case | {"image": case["image"].flatten(0, 1).unsqueeze(1)[part]}
