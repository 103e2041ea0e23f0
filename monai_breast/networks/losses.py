"""Losses, and the class weights that they take."""

from collections.abc import Mapping, Sequence

import torch
from torch import nn
from torch.nn import functional

from monai_breast.data.manifest import Case


def class_weights(cases: Sequence[Case]) -> list[float]:
    """N / (2 n) for each class of n among N cases."""
    return [len(cases) / (2 * sum(case["label"] == label for case in cases)) for label in (0, 1)]


class BagLoss(nn.Module):
    """BAA-MIL's slice loss plus `case_weight` times its case loss, both class-weighted cross-entropies.

    Chosen slices all take their case's label, as in the paper. Most slices of a malignant volume are healthy, so in a
    searched bag only the `top_slices` most suspicious take it.
    """

    weight: torch.Tensor

    def __init__(self, weight: Sequence[float] = (1.0, 1.0), case_weight: float = 0.5, top_slices: int = 2) -> None:
        super().__init__()
        self.register_buffer("weight", torch.tensor(weight, dtype=torch.float32))
        self.case_weight, self.top_slices = case_weight, top_slices

    def forward(self, output: Mapping[str, torch.Tensor], target: Mapping[str, torch.Tensor]) -> torch.Tensor:
        label, mask, logits = target["label"], output["mask"], output["slice_logits"]
        order = output["slice_probability"].masked_fill(~mask, -1).argsort(dim=1, descending=True, stable=True)
        labelled = mask & (~target["searched"][:, None] | (order.argsort(dim=1) < self.top_slices))
        slice_labels = torch.where(labelled, label[:, None], -1)[..., None].expand(logits.shape[:3])
        loss = functional.cross_entropy(logits.flatten(0, 2), slice_labels.flatten(), self.weight, ignore_index=-1)
        if "case_logits" in output:
            loss = loss + self.case_weight * functional.cross_entropy(output["case_logits"], label, self.weight)
        return loss
