"""A recombined mammogram as three channels: its iodine signal, how far that stands out, and their blend."""

import torch
from torch import nn

_BLACK, _TYPICAL, _SPREAD = 0.04, 0.25, 0.15  # of grey levels from 0 to 1
_SURROUNDINGS = 1 / 18  # the Gaussian's sigma, as a share of the height
_GAIN = 25


class EnhancementInput(nn.Module):
    """In place of `ImageNetInput`. Scatter brightens whole regions, so a lesion shows best against its surroundings.

    The grey level is kept beside that, since strong enhancement is itself a sign of cancer.
    """

    def forward(self, grey: torch.Tensor) -> torch.Tensor:
        grey = grey.flatten(0, 1).float()
        with torch.autocast(grey.device.type, enabled=False):
            tissue, sigma = (grey > _BLACK).float(), _SURROUNDINGS * grey.shape[1]
            down, across = (_gaussian(length, sigma, grey.device) for length in grey.shape[1:])
            surroundings = (down @ (grey * tissue) @ across) / (down @ tissue @ across + 1e-3)
            level, excess = (grey - _TYPICAL) / _SPREAD, ((grey - surroundings) * tissue * _GAIN).asinh()
            return torch.stack([level, excess, (level + excess) / 2], dim=-1).permute(0, 3, 1, 2)


def _gaussian(length: int, sigma: float, device: torch.device) -> torch.Tensor:
    """As a matrix, which is faster than so wide a convolution. Far weights are floored, since denormals are slow."""
    places = torch.arange(length, device=device) / sigma
    return (-0.5 * (places[:, None] - places).square().clamp(max=50)).exp() / (2.5066 * sigma)
