"""The paper's paired augmentation, for a whole batch at once."""

import math
from collections.abc import Sequence

import torch
from monai.transforms import RandomizableTrait, Transform
from torch.nn import functional


class RandPairedAugment(Transform, RandomizableTrait):
    """Flip, rotate, zoom, and change brightness and contrast. Each slice gets its own draw, shared by its sides.

    The defaults are the paper's. Draws come from torch's generator, which the trainer seeds each epoch.

    Args:
        flip_prob: Of a horizontal flip.
        degrees: Largest rotation either way.
        zoom_prob: Of cropping a random square and enlarging it.
        zoom: Range of that square's side, as a share of the picture's.
        brightness: Range of the factor.
        contrast: Range of the factor, about each crop's mean.
    """

    def __init__(
        self,
        flip_prob: float = 0.5,
        degrees: float = 12.0,
        zoom_prob: float = 0.5,
        zoom: Sequence[float] = (0.85, 1.0),
        brightness: Sequence[float] = (0.8, 1.2),
        contrast: Sequence[float] = (0.8, 1.2),
    ) -> None:
        self.flip_prob, self.degrees, self.zoom_prob = flip_prob, degrees, zoom_prob
        self.zoom, self.brightness, self.contrast = zoom, brightness, contrast

    def __call__(self, data: torch.Tensor) -> torch.Tensor:
        """Augment pairs of shape (slices, sides, height, width), with values from 0 to 1."""

        def uniform(low: float = 0.0, high: float = 1.0) -> torch.Tensor:
            return torch.empty(len(data), device=data.device).uniform_(low, high)

        flip = torch.where(uniform() < self.flip_prob, -1.0, 1.0)
        angle = uniform(-1, 1) * math.radians(self.degrees)
        scale = torch.where(uniform() < self.zoom_prob, uniform(*self.zoom), 1.0)
        x, y = uniform(-1, 1) * (1 - scale), uniform(-1, 1) * (1 - scale)
        cos, sin = angle.cos(), angle.sin()
        # One matrix from output to input undoes the zoom, the rotation and the flip, so pixels are resampled once.
        to_x = torch.stack([cos * scale, -sin * scale, cos * x - sin * y], dim=1) * flip[:, None]
        to_y = torch.stack([sin * scale, cos * scale, sin * x + cos * y], dim=1)
        grid = functional.affine_grid(torch.stack([to_x, to_y], dim=1), list(data.shape), align_corners=False)
        moved = functional.grid_sample(data, grid, align_corners=False)
        moved.mul_(uniform(*self.brightness).view(-1, 1, 1, 1)).clamp_(0, 1)
        mean = moved.mean(dim=(2, 3), keepdim=True)
        return torch.lerp(mean, moved, uniform(*self.contrast).view(-1, 1, 1, 1)).clamp_(0, 1)
