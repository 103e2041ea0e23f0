"""BatchNorm, SiLU and 2 x 2 max pooling as one training step, for the CPU.

Only a quarter of the positions survive pooling, so only they need SiLU's gradient, and the two full-size activations
in between need not be kept. Outputs, gradients and running statistics equal those of the three layers.
"""

from typing import Any

import torch
from torch import nn
from torch.nn import functional


def norm_silu_pool(maps: torch.Tensor, norm: nn.BatchNorm2d) -> torch.Tensor:
    if norm.training and maps.is_cpu and maps.dtype == torch.float32:
        return _NormSiluPool.apply(maps.contiguous(memory_format=torch.channels_last), norm.weight, norm.bias, norm)
    return functional.max_pool2d(functional.silu(norm(maps)), 2)


def _by_position(maps: torch.Tensor) -> torch.Tensor:
    """A channels-last tensor as (n, positions, channels)."""
    return maps.permute(0, 2, 3, 1).flatten(1, 2)


class _NormSiluPool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor, norm: Any) -> torch.Tensor:
        norm.num_batches_tracked += 1
        normalised, mean, inverse_sd = torch.native_batch_norm(
            maps, weight, bias, norm.running_mean, norm.running_var, True, norm.momentum, norm.eps
        )
        pooled, winners = functional.max_pool2d(functional.silu(normalised, inplace=True), 2, return_indices=True)
        ctx.save_for_backward(maps, winners, mean, inverse_sd, weight, bias)
        return pooled

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        maps, winners, mean, inverse_sd, weight, bias = ctx.saved_tensors
        values, winners = _by_position(maps), _by_position(winners)
        standard = values.gather(1, winners).sub_(mean).mul_(inverse_sd)
        direct = torch.ops.aten.silu_backward(_by_position(gradient), torch.addcmul(bias, standard, weight))
        bias_gradient, weight_gradient = direct.sum(dim=(0, 1)), standard.mul_(direct).sum(dim=(0, 1))
        # Every position moves the batch's mean and variance; the winners also reach the output directly.
        scale, count = weight * inverse_sd, values.shape[:2].numel()
        slope = -scale * weight_gradient * inverse_sd / count
        total = torch.addcmul(-scale * bias_gradient / count - slope * mean, values, slope)
        total.scatter_add_(1, winners, direct.mul_(scale))
        return total.unflatten(1, maps.shape[2:]).permute(0, 3, 1, 2), weight_gradient, bias_gradient, None
