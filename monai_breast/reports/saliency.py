"""Slice attention and bilateral Grad-CAM for BAA-MIL."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from torch.nn import functional

from monai_breast.networks.baa_mil import BAAMIL
from monai_breast.reports.explain import Explain

_SIDE_NAMES = {"R": "Right breast", "L": "Left breast", "A": "Side A", "B": "Side B"}


def bilateral_grad_cam(network: BAAMIL, bag: torch.Tensor, mirrored: bool = False) -> dict[str, Any]:
    """Explain one bag of shape (slices, 2, height, width), with values from 0 to 1.

    The asymmetry descriptor gives the sides opposite weights, so plain Grad-CAM lights up what they share. If the crops
    are `mirrored` to match, each side's map instead counts only its excess over the other, in channels that raise the
    score.

    Returns:
        Each slice's `attention` and `slice_probability`; the index of the `top` slice, by attention and then by
        probability; and its Grad-CAM `maps` for malignancy, shape (2, height, width), scaled together to at most 1.
    """
    network.eval()
    mask = torch.ones(1, len(bag), dtype=torch.bool, device=bag.device)
    with torch.no_grad():
        features = network.feature_maps(bag)
    with torch.enable_grad():
        output = network.classify(features.requires_grad_(), mask)
        attention, probability = (output[name][0].detach().cpu().numpy() for name in ("attention", "slice_probability"))
        top = int(np.lexsort((probability, attention))[-1])
        logits = output["slice_logits"][0, top]
        (gradient,) = torch.autograd.grad((logits[:, 1] - logits[:, 0]).sum(), features)
    weights, activations = gradient[top].mean(dim=(-2, -1), keepdim=True), features[top].detach()
    if mirrored and network.fusion == "asymmetry":
        weights, activations = weights.relu(), activations - activations.amin(dim=0)
    evidence = (weights * activations).sum(dim=1).relu()
    maps = functional.interpolate(evidence[None], bag.shape[-2:], mode="bilinear")[0].cpu().numpy()
    maps = np.pad(maps, ((0, 2 - len(maps)), (0, 0), (0, 0)))  # the one-sided ablation never sees side B
    return {"attention": attention, "slice_probability": probability, "top": top, "maps": maps / max(maps.max(), 1e-12)}


class ExplainBags(Explain):
    """Draws a bag's slice attention, and Grad-CAM of the slice with most of it."""

    about = (
        "Each case is shown at the slice with most attention. Both maps share one scale; in the difference map, red "
        "favours the first side and blue the second. Since the network compares the sides, the healthy breast can "
        "light up opposite a mass."
    )

    def __init__(self, network: BAAMIL, mirrored: bool = True, synthetic: bool = False) -> None:
        self.network, self.mirrored, self.synthetic = network, mirrored, synthetic

    def draw(self, case: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        bag = case["image"].to(next(self.network.parameters()).device) / 255
        found = bilateral_grad_cam(self.network, bag, self.mirrored)
        top, maps = found["top"], found["maps"]
        numbers = [crop["slice"] for crop in case["image_crops"][::2]]
        sides = [crop["side"] for crop in case["image_crops"][2 * top : 2 * top + 2]]

        figure = Figure(figsize=(12.5, 2.5), dpi=90)
        figure.subplots_adjust(left=0.035, right=0.995, bottom=0.19, top=0.88, wspace=0.05)
        bars, *panels = figure.subplots(1, 6, width_ratios=[1.5, 1, 1, 1, 1, 1])
        places = np.arange(len(numbers))
        bars.bar(places, found["attention"], color=np.where(places == top, "darkorange", "lightsteelblue"))
        bars.plot(places, found["slice_probability"], "k.")
        ticks = places[:: max(1, -(-len(places) // 8))]
        bars.set_xticks(ticks, [str(numbers[place]) for place in ticks])
        bars.set(xlabel="Slice", ylim=(0, 1.05), yticks=(0, 0.5, 1))
        bars.set_title("Attention (bars), probability (dots)", fontsize="medium")

        crops = case["image"][top].numpy()
        titles = [*(_SIDE_NAMES[side] for side in sides), *(f"Grad-CAM {side}" for side in sides)]
        titles[1] += ", mirrored" * self.mirrored
        titles.append(f"{sides[0]} \N{MINUS SIGN} mirrored {sides[1]}")
        for panel, crop, title in zip(panels, crops[[0, 1, 0, 1, 0]], titles, strict=True):
            panel.imshow(crop, cmap="gray", vmin=0, vmax=255)
            panel.set_title(title, fontsize="medium")
            panel.set_axis_off()
        for panel, heat in zip(panels[2:4], maps, strict=True):
            panel.imshow(heat, cmap="autumn", vmin=0, vmax=1, alpha=0.65 * heat)
        difference = maps[0] - (maps[1] if self.mirrored else maps[1][:, ::-1])
        panels[4].imshow(difference, cmap="bwr", vmin=-0.6, vmax=0.6, alpha=0.75 * np.abs(difference))
        (canvas := FigureCanvasAgg(figure)).draw()
        return np.asarray(canvas.buffer_rgba())[..., 2::-1], maps
