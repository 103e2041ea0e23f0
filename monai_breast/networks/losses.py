"""Losses, and the class weights that they take."""

from collections.abc import Mapping, Sequence

import torch
from torch import nn
from torch.nn import functional

from monai_breast.data.manifest import Case

_UNLABELLED = -1


def class_weights(cases: Sequence[Case]) -> list[float]:
    """N / (2 n) for each class of n among N cases."""
    return [len(cases) / (2 * sum(case["label"] == label for case in cases)) for label in (0, 1)]


class BagLoss(nn.Module):
    """BAA-MIL's slice loss plus `case_weight` times its case loss, both class-weighted cross-entropies.

    Chosen slices all take their case's label, as in the paper. Most slices of a malignant volume are healthy, so no
    slice of a searched bag takes it: the bag's summary stands in for them, as a single slice.
    """

    weight: torch.Tensor

    def __init__(self, weight: Sequence[float] = (1.0, 1.0), case_weight: float = 0.5) -> None:
        super().__init__()
        self.register_buffer("weight", torch.tensor(weight, dtype=torch.float32))
        self.case_weight = case_weight

    def forward(self, output: Mapping[str, torch.Tensor], target: Mapping[str, torch.Tensor]) -> torch.Tensor:
        label, searched, logits = target["label"], target["searched"], output["slice_logits"]
        by_slice = torch.where(output["mask"] & ~searched[:, None], label[:, None], _UNLABELLED)
        loss = functional.cross_entropy(
            torch.cat([logits.flatten(0, 2), output["summary_logits"]]),
            torch.cat([by_slice[..., None].expand(logits.shape[:3]).flatten(), label.where(searched, _UNLABELLED)]),
            self.weight,
            ignore_index=_UNLABELLED,
        )
        if "case_logits" in output:
            loss = loss + self.case_weight * functional.cross_entropy(output["case_logits"], label, self.weight)
        return loss


class CaseLoss(nn.Module):
    """Unweighted cross-entropy of a network's `logits`."""

    def forward(self, output: Mapping[str, torch.Tensor], target: Mapping[str, torch.Tensor]) -> torch.Tensor:
        return functional.cross_entropy(output["logits"], target["label"])
