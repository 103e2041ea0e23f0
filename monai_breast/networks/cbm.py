"""The concept bottleneck model (CBM) of breast MRI, with the black box that it is built on."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import torch
from monai.networks.nets import EfficientNetBN
from torch import nn
from torch.nn import functional

from monai_breast.data.concepts import ConceptBank
from monai_breast.networks.bottleneck import KINETIC_CONCEPTS, Bottleneck
from monai_breast.networks.selection import places, sent
from monai_breast.networks.tracing import recording

_TYPICAL_SIZE_MM = 20.0
_SLOPE = 0.2  # of the paper's LeakyReLU


class VolumeEncoder(nn.Module):
    """The paper's 3-D EfficientNet-B0, from cubes (n, size, size, size) to maps (n, depth, features, height, width)."""

    features = 1280

    def __init__(self) -> None:
        super().__init__()
        norm = ("batch", {"eps": 1e-3, "momentum": 0.1})
        self.body = EfficientNetBN("efficientnet-b0", pretrained=False, spatial_dims=3, in_channels=1, norm=norm)
        for name in ("_avg_pooling", "_dropout", "_fc"):  # what is left returns its maps, flattened
            self.body.set_submodule(name, nn.Identity())

    def forward(self, cubes: torch.Tensor) -> torch.Tensor:
        sides = [length // 32 for length in cubes.shape[1:]]
        return self.body((cubes[:, None] - 0.3) / 0.25).unflatten(1, (self.features, *sides)).transpose(1, 2)


class AttentionFusion(nn.Module):
    """The paper's pooling and gate. Each feature has its own softmax, over the inputs that are present."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.score = nn.Sequential(nn.Linear(width, width // 8), nn.LeakyReLU(_SLOPE), nn.Linear(width // 8, width))
        self.pooled, self.gated = (nn.Sequential(nn.LeakyReLU(_SLOPE), nn.Linear(width, width)) for _ in range(2))
        self.gate = nn.Linear(width, 3 * width, bias=False)
        for layer in (self.pooled[1], self.gated[1], self.gate):  # the default would shrink the signal twentyfold
            nn.init.kaiming_normal_(layer.get_parameter("weight"), _SLOPE)

    def forward(self, tokens: torch.Tensor, present: torch.Tensor) -> torch.Tensor:
        """From tokens (n, inputs, width) and masks (..., n, inputs) to features (..., n, width)."""
        weights = torch.where(present[..., None], self.score(tokens), -1e9).softmax(dim=-2)
        query, key, value = self.gate(self.pooled((weights * tokens).sum(dim=-2))).chunk(3, dim=-1)
        return self.gated((query * key).sigmoid() * value)


def input_subsets(present: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """All inputs, each alone, and all but each: masks (subsets, n, inputs), and weights (subsets, n).

    Half of a lesion's weight is on all that it has, and none on a subset that is empty.
    """
    alone = torch.eye(present.shape[1], dtype=torch.bool, device=present.device)
    masks = torch.cat([present[None], present & torch.cat([alone, ~alone])[:, None]])
    others = masks[1:].any(dim=-1).float()
    return masks, torch.cat([present.new_ones(1, len(present)), others / others.sum(dim=0).clamp(min=1)]) / 2


class ConceptModel(nn.Module):
    """From a lesion's sequences, kinetics and size to its concepts and its probability of malignancy.

    The encoders, the fusion and the black box train together. `ConceptStages` then fits the rest; until it has,
    `probability` is the black box's.

    Args:
        encoder: Copied for each image sequence.
        sequences: Any of `ce`, `t2`, `dwi`, `adc` and `tic`.
        bank: The arguments of a `ConceptBank`.
        readout: Which output is `probability`: that of the `concepts`, the `black_box` or the lesion's `size`.
        width: Of the fused features.
        dropout: On each encoder's pooled features.

    Attributes:
        inputs: The image sequences, then `tic`; the order of `present`.
        seen: Which of them enough training lesions had. The others are ignored.
    """

    seen: torch.Tensor
    staged: torch.Tensor
    lines: torch.Tensor

    def __init__(
        self,
        encoder: Any,
        sequences: Sequence[str],
        bank: Mapping[str, Any],
        readout: str = "concepts",
        width: int = 256,
        dropout: float = 0.2,
    ) -> None:
        super().__init__()
        images = [name for name in sequences if name != "tic"]
        self.inputs, self.readout, self.width, self.dropout = [*images, "tic"], readout, width, dropout
        self.encoders = nn.ModuleDict({name: deepcopy(encoder) for name in images})
        self.projections = nn.ModuleList(
            nn.Identity()
            if encoder.features == width
            else nn.Sequential(nn.LayerNorm(encoder.features), nn.Linear(encoder.features, width))
            for _ in images
        )
        self.measurements = nn.ModuleList(nn.Linear(2, width) for _ in images)
        self.kinetics = nn.Sequential(
            *(nn.Linear(len(KINETIC_CONCEPTS), width // 4), nn.ReLU(), nn.Linear(width // 4, width // 2), nn.ReLU()),
            nn.Linear(width // 2, width),
        )
        self.fusion, self.black_box = AttentionFusion(width), nn.Linear(width, 1)
        self.guides = nn.Linear(width, len(bank["concepts"]))  # concept heads that only steer the encoders' training
        self.bottleneck = Bottleneck(width, ConceptBank(**bank))
        self.register_buffer("seen", torch.tensor([name in sequences for name in self.inputs]))
        self.register_buffer("staged", torch.tensor(False))
        # Slope and intercept of the black box's calibration, and of the logistic regression on log size.
        self.register_buffer("lines", torch.tensor([[1.0, 0.0], [1.0, 0.0]]))

    def forward(
        self,
        images: torch.Tensor,
        present: torch.Tensor,
        kinetics: torch.Tensor,
        size: torch.Tensor,
        corrections: torch.Tensor,
    ) -> dict[str, torch.Tensor]:
        """In training, the black box's and the guides' logits for each of `input_subsets`; else every read-out.

        Args:
            images: Shape (n, sequences, planes or depth, height, width), from 0 to 1. Absent ones are never read.
            present: Shape (n, inputs), best on the CPU.
            kinetics: One-hot, in the order of `KINETIC_CONCEPTS`.
            size: In millimetres.
            corrections: States of shape (n, concepts).
        """
        rows = self._having(present, images)
        maps = {at: one(images[rows[at], at]) for at, one in enumerate(self.encoders.values()) if at in rows}
        present = (present if recording() else sent(present, images.device)) & self.seen
        with torch.autocast(images.device.type, enabled=False):  # bfloat16 logits would tie
            log_size, kinetics = (size / _TYPICAL_SIZE_MM).log(), kinetics * present[:, -1:]
            tokens = self._tokens(maps, rows, images, present, kinetics, log_size)
            masks, weights = input_subsets(present) if self.training else (present[None], size.new_ones(1, len(size)))
            features = self.fusion(tokens, masks)
            output = {"logits": self.black_box(features)[..., 0], "guides": self.guides(features), "weights": weights}
            if self.training:
                return output
            measured = self.bottleneck.choices.measured(kinetics)
            states = self.bottleneck.choices.overruled(measured, corrections)
            output = {name: value[0] for name, value in output.items()} | self.bottleneck(features[0], states)
            output |= {"tokens": tokens, "features": features[0], "log_size": log_size, "states": states}
            output |= {"present": present, "measured": measured}
            return output | self._probabilities(output)

    def _having(self, present: torch.Tensor, images: torch.Tensor) -> dict[int, Any]:
        """By sequence, the lesions to encode. The fusion ignores the others' tokens, whatever they are."""
        if recording():
            return dict.fromkeys(range(len(self.encoders)), slice(None))
        read = present if self.training else present & self.seen.to(present.device)  # `seen` is set after training
        return {at: places(read[:, at], images) for at in range(len(self.encoders)) if read[:, at].any()}

    def _tokens(
        self,
        maps: Mapping[int, torch.Tensor],
        rows: Mapping[int, Any],
        images: torch.Tensor,
        present: torch.Tensor,
        kinetics: torch.Tensor,
        log_size: torch.Tensor,
    ) -> torch.Tensor:
        """Each image's features are joined by what resizing and normalising would hide: size and signal level."""
        tokens = kinetics.new_zeros(*present.shape, self.width)
        tokens[:, -1] = self.kinetics(kinetics) * present[:, -1:]
        side = images.shape[-1]
        middle = slice(3 * side // 8, 5 * side // 8)
        level = images[:, :, middle if images.shape[2] == side else slice(None), middle, middle].mean(dim=(2, 3, 4))
        for at, own in maps.items():
            pooled = functional.dropout(own.float().mean(dim=(1, 3, 4)), self.dropout, self.training)
            measured = torch.stack([log_size, 5 * (level[:, at] - 0.5)], dim=1)[rows[at]]
            tokens[rows[at], at] = self.projections[at](pooled) + self.measurements[at](measured)
        return tokens

    def _probabilities(self, output: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        logits = {
            "black_box": self.lines[0, 0] * output["logits"] + self.lines[0, 1],
            "size": self.lines[1, 0] * output["log_size"] + self.lines[1, 1],
        }
        if self.readout != "concepts":
            return {"probability": torch.where(self.staged, logits[self.readout], output["logits"]).sigmoid()}
        main = torch.where(self.staged, output["logit"], output["logits"])
        return {"probability": main.sigmoid()} | {f"probability_{name}": one.sigmoid() for name, one in logits.items()}


class GuidedLoss(nn.Module):
    """The black box's cross-entropy plus `concept_weight` times the concepts', over the subsets of the inputs."""

    def __init__(self, network: ConceptModel, concept_weight: float = 1.0) -> None:
        super().__init__()
        self.concept_loss, self.concept_weight = network.bottleneck.choices.loss, concept_weight

    def forward(self, output: Mapping[str, torch.Tensor], target: Mapping[str, torch.Tensor]) -> torch.Tensor:
        label = target["label"].float().expand_as(output["logits"])
        loss = functional.binary_cross_entropy_with_logits(output["logits"], label, reduction="none")
        loss = loss + self.concept_weight * self.concept_loss(output["guides"], target["concept_labels"])
        return (loss * output["weights"]).sum() / output["weights"].sum()
