"""The MRI paper's augmentation, for a whole batch at once. Draws come from torch's generator."""

from collections.abc import Sequence

import torch
from torch.nn import functional


class RandLesionAugment:
    """One movement for all sequences of a lesion, so that they stay registered. No step changes the level of ADC.

    Args:
        flip_prob: Along each axis.
        radians: Largest rotation about each axis.
        zoom: Range of the factor.
        shift: Largest shift along each axis, as a share of the side.
        move_prob: Of the rotation, and of the zoom.
        degrade_prob: Of a blur, and of noise, for each sequence.
        noise: Its largest standard deviation, where white is 1.
    """

    def __init__(
        self,
        flip_prob: float = 0.5,
        radians: float = 0.3,
        zoom: Sequence[float] = (0.8, 1.2),
        shift: float = 0.0,
        move_prob: float = 0.5,
        degrade_prob: float = 0.2,
        noise: float = 0.03,
    ) -> None:
        self.flip_prob, self.radians, self.zoom, self.shift = flip_prob, radians, zoom, shift
        self.move_prob, self.degrade_prob, self.noise = move_prob, degrade_prob, noise

    def move(self, points: torch.Tensor) -> torch.Tensor:
        """Move sampling points of shape (n, ..., 3), which run from -1 to 1."""

        def uniform(low: float, high: float, count: int = 3) -> torch.Tensor:
            return points.new_empty(len(points), 1, count).uniform_(low, high)

        turn = uniform(-self.radians, self.radians) * (uniform(0, 1, 1) < self.move_prob)
        identity = torch.eye(3, device=points.device).expand(len(points), 3, 3)
        # Rodrigues' formula, since `matrix_exp` waits for a GPU.
        cross, turns = torch.linalg.cross(identity, turn), turn.norm(dim=-1, keepdim=True) / torch.pi
        rotation = identity + turns.sinc() * cross + (turns / 2).sinc() ** 2 / 2 * cross @ cross
        zoom = torch.where(uniform(0, 1, 1) < self.move_prob, uniform(self.zoom[0], self.zoom[1], 1), 1.0)
        flip = torch.where(uniform(0, 1) < self.flip_prob, -1.0, 1.0)
        moved = points.flatten(1, -2) @ (rotation * flip / zoom) + 2 * uniform(-self.shift, self.shift)
        return moved.view(points.shape)

    def degrade(self, images: torch.Tensor) -> torch.Tensor:
        """Blur within planes, and add noise, to images of shape (n, sequences, planes, height, width)."""

        def strength() -> torch.Tensor:
            amount, chance = torch.rand(2, *images.shape[:2], 1, 1, 1, device=images.device)
            return amount * (chance < self.degrade_prob)

        if not images.numel():
            return images
        blurred = functional.avg_pool2d(images.flatten(1, 2), 3, 1, 1, count_include_pad=False).view_as(images)
        return images.lerp(blurred, strength()) + self.noise * strength() * torch.randn_like(images)
