"""Calling a network."""

from typing import Any

import torch
from monai.inferers import Inferer


class MixedPrecisionInferer(Inferer):
    """Call a network that returns a dictionary. MONAI's own `amp` covers CUDA only.

    Args:
        bfloat16: Whether to use mixed precision.
        flip_average: Whether to average probabilities and attention with those of the horizontally flipped input.
    """

    def __init__(self, bfloat16: bool = False, flip_average: bool = False) -> None:
        self.bfloat16, self.flip_average = bfloat16, flip_average

    def __call__(self, inputs: torch.Tensor, network: Any, *args: Any, **kwargs: Any) -> dict[str, torch.Tensor]:
        with torch.autocast(inputs.device.type, torch.bfloat16, enabled=self.bfloat16):
            output = network(inputs, *args, **kwargs)
            if not self.flip_average:
                return output
            flipped = network(inputs.flip(-1), *args, **kwargs)
        return {
            key: (value + flipped[key]) / 2 if value.is_floating_point() else value for key, value in output.items()
        }
