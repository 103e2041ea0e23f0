"""Calling a network."""

from typing import Any

import torch
from monai.inferers import Inferer


class MixedPrecisionInferer(Inferer):
    """Call a network that returns a dictionary. MONAI's own `amp` covers CUDA only.

    Args:
        bfloat16: Whether to use mixed precision.
        flip_average: Whether to average probabilities and attention with those of the horizontally flipped input.
        upside_down: Whether that average also takes in both of those upside down.
    """

    def __init__(self, bfloat16: bool = False, flip_average: bool = False, upside_down: bool = False) -> None:
        self.bfloat16 = bfloat16
        self.flips = [[-1], [-2], [-2, -1]][: 3 if upside_down else 1] if flip_average else []

    def __call__(self, inputs: torch.Tensor, network: Any, *args: Any, **kwargs: Any) -> dict[str, torch.Tensor]:
        with torch.autocast(inputs.device.type, torch.bfloat16, enabled=self.bfloat16):
            output = network(inputs, *args, **kwargs)
            flipped = [network(inputs.flip(axes), *args, **kwargs) for axes in self.flips]
        if not flipped:
            return output
        return {
            key: sum((one[key] for one in flipped), value) / (1 + len(flipped)) if value.is_floating_point() else value
            for key, value in output.items()
        }
