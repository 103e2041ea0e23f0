"""The papers' augmentations, for a whole batch at once. Draws come from torch's generator, which the trainer seeds."""

import math
from collections.abc import Sequence
from functools import partial

import torch
from monai.transforms import RandomizableTrait, Transform
from torch.nn import functional


def _uniform(batch: torch.Tensor, low: float = 0.0, high: float = 1.0) -> torch.Tensor:
    return torch.empty(len(batch), device=batch.device).uniform_(low, high)


def _resampled(batch: torch.Tensor, to_x: torch.Tensor, to_y: torch.Tensor) -> torch.Tensor:
    """Through the two rows of each item's affine matrix from output to input, both running from -1 to 1."""
    grid = functional.affine_grid(torch.stack([to_x, to_y], dim=1), list(batch.shape), align_corners=False)
    return functional.grid_sample(batch, grid, align_corners=False)


class RandBatchAffine(Transform, RandomizableTrait):
    """Flip, shear, scale, rotate and shift each picture in one resampling. The defaults are the CEM paper's.

    Args:
        flip_prob: Of a horizontal flip.
        degrees: Largest rotation either way.
        shift: Largest shift along each axis, as a share of the side.
        scale: Range of the factor.
        shear: Largest horizontal shear, in degrees.
        upside_down_prob: Of a vertical flip.
        stretch: Largest share by which the width grows as the height shrinks, or the reverse.
        brightness: Largest share by which the grey levels change.
    """

    def __init__(
        self,
        flip_prob: float = 0.5,
        degrees: float = 10.0,
        shift: float = 0.05,
        scale: Sequence[float] = (0.9, 1.1),
        shear: float = 8.0,
        upside_down_prob: float = 0.0,
        stretch: float = 0.0,
        brightness: float = 0.0,
    ) -> None:
        self.upside_down_prob, self.stretch, self.brightness = upside_down_prob, stretch, brightness
        self.flip_prob, self.degrees, self.shift, self.scale, self.shear = flip_prob, degrees, shift, scale, shear

    def __call__(self, data: torch.Tensor) -> torch.Tensor:
        """Augment pictures of shape (n, channels, height, width). What moves into view is 0."""
        uniform = partial(_uniform, data)
        flip = torch.where(uniform() < self.flip_prob, -1.0, 1.0)
        angle, slant = uniform(-1, 1) * math.radians(self.degrees), (uniform(-1, 1) * math.radians(self.shear)).tan()
        scale, x, y = uniform(*self.scale), 2 * self.shift * uniform(-1, 1), 2 * self.shift * uniform(-1, 1)
        one = torch.ones_like(flip)  # an option that is off draws nothing, so the paper's runs do not depend on it
        turn = torch.where(uniform() < self.upside_down_prob, -1.0, 1.0) if self.upside_down_prob else one
        stretch, gain = ((uniform(-1, 1) * share).exp() if share else one for share in (self.stretch, self.brightness))
        cos, sin, tall = angle.cos() / scale, angle.sin() / scale, data.shape[-2] / data.shape[-1]
        to_y = torch.stack([sin / tall, cos, sin / tall * x + cos * y], dim=1)
        to_x = torch.stack([cos, -sin * tall, cos * x - sin * tall * y], dim=1) + tall * slant[:, None] * to_y
        moved = _resampled(data, to_x * (flip * stretch)[:, None], to_y * (turn / stretch)[:, None])
        return moved * gain.view(-1, 1, 1, 1)


class RandPairedAugment(Transform, RandomizableTrait):
    """Flip, rotate, zoom, and change brightness and contrast. Each slice gets its own draw, shared by its sides.

    The defaults are the BAA-MIL paper's.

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
        uniform = partial(_uniform, data)
        flip = torch.where(uniform() < self.flip_prob, -1.0, 1.0)
        angle = uniform(-1, 1) * math.radians(self.degrees)
        scale = torch.where(uniform() < self.zoom_prob, uniform(*self.zoom), 1.0)
        x, y = uniform(-1, 1) * (1 - scale), uniform(-1, 1) * (1 - scale)
        cos, sin = angle.cos(), angle.sin()
        # One matrix from output to input undoes the zoom, the rotation and the flip, so pixels are resampled once.
        to_x = torch.stack([cos * scale, -sin * scale, cos * x - sin * y], dim=1) * flip[:, None]
        to_y = torch.stack([sin * scale, cos * scale, sin * x + cos * y], dim=1)
        moved = _resampled(data, to_x, to_y)
        moved.mul_(uniform(*self.brightness).view(-1, 1, 1, 1)).clamp_(0, 1)
        mean = moved.mean(dim=(2, 3), keepdim=True)
        return torch.lerp(mean, moved, uniform(*self.contrast).view(-1, 1, 1, 1)).clamp_(0, 1)
