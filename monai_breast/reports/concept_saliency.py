"""Grad-CAM by concept, on each sequence of a lesion."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from torch.nn import functional

from monai_breast.data.concepts import concept_title
from monai_breast.engines.lesions import PLANES, CollateLesions, PrepareLesions
from monai_breast.networks.cbm import ConceptModel, VolumeEncoder
from monai_breast.reports.explain import Explain

_CONCEPTS_SHOWN = 3


def concept_cams(network: ConceptModel, lesion: Mapping[str, Any]) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The axial plane of each sequence that was read; and for each target, its evidence on those planes.

    The targets are the concepts read from images that weigh most in this lesion, or else malignancy itself. The maps of
    one target share a scale, so they also show which sequence it rests on.
    """
    cubes = any(isinstance(encoder, VolumeEncoder) for encoder in network.encoders.values())
    batch = CollateLesions(network.inputs)([lesion])
    images, _, _, extra = PrepareLesions(0 if cubes else len(PLANES))(batch, network.seen.device)
    present = extra.pop("present") & network.eval().seen
    with torch.no_grad():
        maps = network.feature_maps(images, present)
    if not maps:
        return {}, {}
    with torch.enable_grad():
        output = network.classify({at: one.requires_grad_() for at, one in maps.items()}, images, present, **extra)
        gradients = {
            title: torch.autograd.grad(value, list(maps.values()), retain_graph=True)
            for title, value in _targets(network, output).items()
        }
    plane, heats = images.shape[2] // 2 if cubes else 0, {}
    for title, own in gradients.items():
        evidence = torch.cat(
            [
                (gradient.mean(dim=(1, 3, 4), keepdim=True) * one.detach()).sum(dim=2).relu()
                for gradient, one in zip(own, maps.values(), strict=True)
            ]
        )
        heat = functional.interpolate(evidence[:, None], images.shape[2:], mode="trilinear")[:, 0, plane].cpu().numpy()
        heats[title] = heat / max(heat.max(), 1e-12)
    return {network.inputs[at]: images[0, at, plane].cpu().numpy() for at in maps}, heats


def _targets(network: ConceptModel, output: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    choices, targets = network.bottleneck.choices, {}
    if network.readout == "concepts":
        read = (network.bottleneck.trained & (output["states"][0] < 0)).cpu().numpy()
        read &= choices.bank.calls(output["concepts"][0].detach().cpu().numpy())
        by_weight = output["contributions"][0].abs().argsort(descending=True).tolist()
        for at in [at for at in by_weight if read[at]][:_CONCEPTS_SHOWN]:
            title = concept_title(choices.bank.concepts[at]).replace(": ", ":\n")
            targets[title] = output["concept_logits"][0, at]
    return targets or {"Malignancy": output["logit" if network.readout == "concepts" else "logits"][0]}


class ExplainLesions(Explain):
    """Draws a lesion's sequences, and under them the Grad-CAM of each of its weightiest concepts."""

    about = "Each row is one finding, on the axial plane through the lesion's centre, with one scale for all sequences."

    def __init__(self, network: ConceptModel, synthetic: bool = False) -> None:
        self.network, self.synthetic = network, synthetic

    def __call__(self, dataset: Any, probability: np.ndarray, folder: Path) -> list[dict[str, str]]:
        return super().__call__(dataset, probability, folder) if self.network.encoders else []

    def draw(self, case: Mapping[str, Any]) -> Figure:
        planes, heats = concept_cams(self.network, case)
        if not planes:
            figure = Figure(figsize=(7, 0.6))
            figure.text(0.5, 0.5, "No image was read for this score.", ha="center", va="center")
            return figure
        height = 1.55 * (1 + len(heats)) + 0.7
        figure = Figure(figsize=(8, height))
        figure.subplots_adjust(0.2, 0.45 / height, 0.99, 1 - 0.3 / height, wspace=0.03, hspace=0.04)
        panels = figure.subplots(1 + len(heats), max(4, len(planes)), squeeze=False)
        for panel in panels.flat:
            panel.set_axis_off()
        for row, (title, heat) in zip(panels, {"Input": None, **heats}.items(), strict=True):
            row[0].text(-0.05, 0.5, title, transform=row[0].transAxes, ha="right", va="center", fontsize="small")
            for at, plane in enumerate(planes.values()):
                row[at].imshow(plane, cmap="gray", vmin=0, vmax=1, interpolation="bilinear")
                if heat is not None:
                    row[at].imshow(heat[at], cmap="autumn", vmin=0, vmax=1, alpha=0.55 * heat[at])
        for panel, name in zip(panels[0], planes, strict=False):
            panel.set_title(name.upper(), fontsize="medium")
        return self.finished(figure, np.array(list(heats.values())), key_at=0.5, key_height=0.15 / height)
