"""Grad-CAM by concept, on each sequence of a lesion."""

import textwrap
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from monai_breast.data.concepts import concept_title
from monai_breast.engines.lesions import PLANES, CollateLesions, PrepareLesions
from monai_breast.networks.cbm import ConceptModel, VolumeEncoder
from monai_breast.reports.explain import Explain
from monai_breast.reports.pictures import blank, coloured, heated, side_by_side, write
from monai_breast.transforms.grey import as_bytes, resized

_CONCEPTS_SHOWN = 3
_PANEL, _LABEL_WIDTH = 140, 150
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
    targets = {concept_title(concept): logits[concept] for concept in concepts[:_CONCEPTS_SHOWN]}
    return targets or {"Malignancy": output["logit"][0]}


class ExplainLesions(Explain):
    """Draws a lesion's sequences, and under them the Grad-CAM of each of its weightiest concepts."""

    about = "Each row is one finding, on the axial plane through the lesion's centre, with one scale for all sequences."

    def __init__(self, network: ConceptModel, synthetic: bool = False) -> None:
        self.network, self.synthetic = network, synthetic

    def __call__(self, dataset: Any, probability: np.ndarray, folder: Path) -> list[dict[str, str]]:
        return super().__call__(dataset, probability, folder) if self.network.encoders else []

    def draw(self, case: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        planes, heats = concept_cams(self.network, case)
        if not planes:
            return _label("No image was read for this score.", _PANEL // 2), np.empty(0)
        greys = [resized(as_bytes(plane), _PANEL, _PANEL) for plane in planes.values()]
        rows = {"Input": side_by_side(list(map(coloured, greys)), [name.upper() for name in planes])}
        rows |= {title: side_by_side(list(map(heated, greys, own))) for title, own in heats.items()}
        picture = np.vstack([np.hstack([_label(title, len(row)), row]) for title, row in rows.items()])
        return picture, np.array(list(heats.values()))


def _label(text: str, height: int) -> np.ndarray:
    panel, lines = blank(height, _LABEL_WIDTH), textwrap.wrap(text, 18)
    for at, line in enumerate(lines):
        write(panel, line, _LABEL_WIDTH / 2, height / 2 + 17 * (at - len(lines) / 2 + 1))
    return panel
