"""The recommended CEM network: it scores every place in a mammogram, and pools the scores by their soft maximum."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from monai_breast.data.concepts import UNKNOWN, ConceptBank
from monai_breast.networks.bottleneck import Bottleneck
from monai_breast.networks.encoders import PretrainedEncoder

_LABEL_SMOOTHING = 0.05


class EvidenceNet(nn.Module):
    """From grey images of shape (n, 1, height, width), with values from 0 to 1, to their `probability` of malignancy.

    A mean of features dilutes a small lesion in a large breast; the soft maximum of local logits does not. Each concept
    has such logits too, pooled as `features`, which tell the encoder what the radiologist saw.

    Args:
        encoder: Its maps give the places.
        bank: The arguments of a `ConceptBank`.
        readout: Which output is `probability`: the `black_box`'s, or that of a bottleneck on the `concepts`, once
            `BottleneckStages` has fitted it.
        width: Of the hidden layer at each place.
        dropout: Of its channels.
    """

    staged: torch.Tensor

    def __init__(
        self,
        encoder: PretrainedEncoder,
        bank: Mapping[str, Any],
        readout: str = "black_box",
        width: int = 256,
        dropout: float = 0.2,
    ) -> None:
        super().__init__()
        self.encoder, self.readout, concepts = encoder, readout, len(bank["concepts"])
        self.hidden = nn.Sequential(
            nn.Conv2d(encoder.features, width, 1, bias=False), nn.BatchNorm2d(width), nn.SiLU(), nn.Dropout2d(dropout)
        )
        self.head = nn.Conv2d(width, 2 + concepts, 1)
        self.bottleneck = Bottleneck(concepts, ConceptBank(**bank))
        self.register_buffer("staged", torch.tensor(False))

    def evidence(self, images: torch.Tensor) -> torch.Tensor:
        """Logits of shape (n, 2 + concepts, rows, columns). The first two are for malignancy and for any lesion."""
        hidden = self.hidden(self.encoder(images).squeeze(1)).float()
        with torch.autocast(images.device.type, enabled=False):  # bfloat16 logits would tie
            return self.head(hidden)

    def forward(self, images: torch.Tensor) -> dict[str, torch.Tensor]:
        places = self.evidence(images).flatten(2)
        pooled = places.logsumexp(dim=2) - math.log(places.shape[2])
        output = {"logits": pooled[:, 0], "lesion_logits": pooled[:, 1], "features": pooled[:, 2:]}
        output["probability"] = output["logits"].sigmoid()
        if self.training or self.readout != "concepts":
            return output
        with torch.autocast(images.device.type, enabled=False):
            output["states"] = torch.full_like(output["features"], UNKNOWN, dtype=torch.long)
            output |= self.bottleneck(output["features"], output["states"])
        return output | {"probability": torch.where(self.staged, output["logit"], output["logits"]).sigmoid()}


class EvidenceLoss(nn.Module):
    """The label's cross-entropy; plus, weighted and where they are known, those of `abnormal` and of the concepts."""

    def __init__(self, network: EvidenceNet, concept_weight: float = 0.3, lesion_weight: float = 0.5) -> None:
        super().__init__()
        self.concept_loss = network.bottleneck.choices.loss
        self.concept_weight, self.lesion_weight = concept_weight, lesion_weight

    def forward(self, output: Mapping[str, torch.Tensor], target: Mapping[str, torch.Tensor]) -> torch.Tensor:
        lesion = _smoothed_loss(output["lesion_logits"], target["abnormal"]) * (target["abnormal"] != UNKNOWN)
        concepts = self.concept_loss(output["features"], target["concept_labels"])
        malignancy = _smoothed_loss(output["logits"], target["label"])
        return (malignancy + self.lesion_weight * lesion + self.concept_weight * concepts).mean()


def _smoothed_loss(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    smoothed = labels * (1 - _LABEL_SMOOTHING) + _LABEL_SMOOTHING / 2
    return functional.binary_cross_entropy_with_logits(logits, smoothed, reduction="none")
