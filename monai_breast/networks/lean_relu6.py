"""ReLU6 without the copies that PyTorch makes of its input and its gradient, even when it is told to work in place."""

from typing import Any

import torch
from torch import nn


def use_lean_relu6(network: nn.Module) -> None:
    """Put it into timm's inverted residual blocks. Outputs, gradients and the state dictionary stay the same."""
    for block in network.modules():
        if type(block).__name__ == "InvertedResidual" and isinstance(block.get_submodule("se"), nn.Identity):
            for norm in map(block.get_submodule, ("bn1", "bn2")):
                if isinstance(norm.act, nn.ReLU6):
                    norm.act = LeanReLU6()


class LeanReLU6(nn.Module):
    """Overwrites its input and its gradient, so it belongs only between a BatchNorm and a convolution."""

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        if torch.jit.is_scripting() or not self.training:
            return maps.clamp_(0, 6)
        return self._with_gradient(maps)

    @torch.jit.unused
    def _with_gradient(self, maps: torch.Tensor) -> torch.Tensor:
        return _LeanReLU6.apply(maps)


class _LeanReLU6(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: torch.Tensor) -> torch.Tensor:
        ctx.mark_dirty(maps)
        ctx.save_for_backward(maps.clamp_(0, 6))  # the output tells where the gradient is zero as well as the input
        return maps

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> torch.Tensor:
        return torch.ops.aten.hardtanh_backward(gradient, ctx.saved_tensors[0], 0, 6, grad_input=gradient)
