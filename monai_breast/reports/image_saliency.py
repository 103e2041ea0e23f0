"""Heat maps for the classifiers of single images."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from monai_breast.networks.classifier import ImageClassifier
from monai_breast.networks.evidence import EvidenceNet
from monai_breast.reports.explain import Explain
from monai_breast.reports.pictures import coloured, heated, side_by_side
from monai_breast.transforms.grey import resized

_PANEL = 340
_HALF_HEAT = 3.0  # the local logit at which a twentieth of the image gives it even odds


def grad_cam(network: ImageClassifier, image: torch.Tensor) -> np.ndarray:
    """Evidence for malignancy in an image of shape (1, height, width), at its size and scaled to at most 1."""
    network.eval()
    with torch.no_grad():
        maps = network.feature_maps(image[None])
    with torch.enable_grad():
        logits = network.classify(maps.requires_grad_())["logits"][0]
        (gradient,) = torch.autograd.grad(logits[1] - logits[0], maps)
    evidence = (gradient.mean(dim=(2, 3), keepdim=True) * maps.detach()).sum(dim=1, keepdim=True).relu()
    heat = functional.interpolate(evidence, image.shape[1:], mode="bilinear")[0, 0].cpu().numpy()
    return heat / max(heat.max(), 1e-12)


@torch.no_grad()
def evidence_map(network: EvidenceNet, image: torch.Tensor) -> np.ndarray:
    """Each place's evidence at the image's size, over its four mirror images."""
    flips: list[list[int]] = [[], [-1], [-2], [-2, -1]]
    maps = network.eval().evidence(torch.stack([image.flip(axes) for axes in flips]))[:, :1]
    logits = torch.stack([own.flip(axes) for own, axes in zip(maps, flips, strict=True)]).mean(dim=0, keepdim=True)
    return functional.interpolate(logits, image.shape[1:], mode="bicubic")[0, 0].sub(_HALF_HEAT).sigmoid().cpu().numpy()


class ExplainImages(Explain):
    """Draws the network's input and its heat map.

    Both are given back the picture's proportions. The picture itself is left out, since names are burned into some.
    """

    about = "The network's input is stretched, and is shown in the picture's own proportions."

    def __init__(self, network: ImageClassifier | EvidenceNet, synthetic: bool = False) -> None:
        self.network, self.synthetic = network, synthetic
        if isinstance(network, EvidenceNet):
            self.heat, self.method = partial(evidence_map, network), "Evidence"
            self.about = "Evidence follows the network's own score for each place, on one scale for all images."
        else:
            self.heat = partial(grad_cam, network)

    def draw(self, case: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        heat = self.heat(case["image"].to(next(self.network.parameters()).device) / 255)
        height, width = (max(1, round(_PANEL * side / max(case["image_shape"]))) for side in case["image_shape"])
        grey = resized(case["image"][0].numpy(), height, width)
        return side_by_side([coloured(grey), heated(grey, heat)], ["Input", self.method]), heat
