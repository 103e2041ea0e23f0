"""Grad-CAM by concept, on each sequence of a lesion."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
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
_FINE_STAGES = 3  # after these, a small picture has only a few cells left


def concept_cams(network: ConceptModel, lesion: Mapping[str, Any]) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The axial plane of each sequence that was read; and for each target, its evidence on those planes.

    The targets are the lesion's `explained` concepts, or else those read from images that weigh most in it, or else
    malignancy itself. The maps of one target share a scale, so they also show which sequence it rests on.
    """
    cubes = any(isinstance(encoder, VolumeEncoder) for encoder in network.encoders.values())
    batch = CollateLesions(network.inputs)([lesion])
    images, _, _, extra = PrepareLesions(0 if cubes else len(PLANES))(batch, network.seen.device)
    maps: dict[str, torch.Tensor] = {}
    with ExitStack() as hooks, torch.enable_grad():
        for name, encoder in network.encoders.items():
            layer = encoder if cubes else encoder.get_submodule("body.blocks")[:_FINE_STAGES][-1]  # type: ignore[index]
            hooks.enter_context(layer.register_forward_hook(partial(_keep, maps, name)))
        output = network.eval()(images.requires_grad_(), **extra)
        targets = _targets(network, output, lesion.get("explained")) if maps else {}
        gradients = {
            title: torch.autograd.grad(value, list(maps.values()), retain_graph=True)
            for title, value in targets.items()
        }
    plane, heats = images.shape[2] // 2 if cubes else 0, {}
    for title, own in gradients.items():
        evidence = torch.stack(list(map(_evidence, maps.values(), own)))
        heat = functional.interpolate(evidence[:, None], images.shape[2:], mode="trilinear")[:, 0, plane].cpu().numpy()
        heats[title] = heat / max(heat.max(), 1e-12)
    return {name: images[0, network.inputs.index(name), plane].detach().cpu().numpy() for name in maps}, heats


def _keep(maps: dict[str, torch.Tensor], name: str, _layer: Any, _inputs: Any, output: torch.Tensor) -> None:
    maps[name] = output


def _evidence(maps: torch.Tensor, gradient: torch.Tensor) -> torch.Tensor:
    """From one lesion's maps of shape (..., planes or depth, features, height, width)."""
    maps, gradient = (one.detach().flatten(0, -4) for one in (maps, gradient))
    return (gradient.mean(dim=(0, 2, 3), keepdim=True) * maps).sum(dim=1).relu()


def _targets(
    network: ConceptModel, output: Mapping[str, torch.Tensor], concepts: Sequence[str] | None
) -> dict[str, torch.Tensor]:
    if network.readout != "concepts":
        return {"Malignancy": output["logits"][0]}
    bank = network.bottleneck.choices.bank
    if concepts is None:
        inputs = [name for name, has in zip(network.inputs, output["present"][0], strict=True) if has]
        read = (network.bottleneck.trained & (output["states"][0] < 0)).cpu().numpy() & bank.visible(inputs)
        read &= bank.calls(output["concepts"][0].detach().cpu().numpy())
        concepts = [bank.concepts[at] for at in output["contributions"][0].abs().argsort(descending=True) if read[at]]
    logits = {concept: output["concept_logits"][0, bank.concepts.index(concept)] for concept in concepts}
    targets = {concept_title(concept).replace(": ", ":\n"): logits[concept] for concept in concepts[:_CONCEPTS_SHOWN]}
    return targets or {"Malignancy": output["logit"][0]}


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
        figure.subplots_adjust(0.2, 0.45 / height, 0.99, 1 - 0.3 / height)
        # As one picture, since each of twenty axes would take as long to draw.
        axes, side = figure.subplots(), len(next(iter(planes.values())))
        grey = np.tile(np.hstack(list(planes.values())), (1 + len(heats), 1))
        heat = np.vstack([0 * grey[:side], *(np.hstack(one) for one in heats.values())])
        axes.imshow(grey, cmap="gray", vmin=0, vmax=1, interpolation="bilinear")
        axes.imshow(heat, cmap="autumn", vmin=0, vmax=1, alpha=0.55 * heat, interpolation="bilinear")
        for names, set_ticks, lines in (
            ([name.upper() for name in planes], axes.set_xticks, axes.axvline),
            (["Input", *heats], axes.set_yticks, axes.axhline),
        ):
            set_ticks(side * (np.arange(len(names)) + 0.5), names)
            for at in range(1, len(names)):
                lines(side * at - 0.5, color="white", linewidth=3)
        axes.tick_params(length=0, labeltop=True, labelbottom=False, labelsize="small")
        axes.set(frame_on=False, anchor="W")
        return self.finished(figure, np.array(list(heats.values())), key_at=0.5, key_height=0.15 / height)
