"""Choosing rows without waiting for a GPU. A boolean index there would have to be counted first."""

import torch


def sent(tensor: torch.Tensor, device: torch.device | str | None) -> torch.Tensor:
    """On the device, without waiting for it. The other way, the copy must have ended before it is read."""
    return tensor.to(device, non_blocking=tensor.is_cpu)


def places(mask: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    """Where a flattened mask is True, on the other tensor's device. Keep masks on the CPU."""
    return sent(mask.flatten().nonzero()[:, 0], like.device)


def padded(valid: torch.Tensor, mask: torch.Tensor, fill: float) -> torch.Tensor:
    """Spread one entry for each True of `mask` over its shape."""
    whole = valid.new_full((mask.numel(), *valid.shape[1:]), fill)
    return whole.index_copy_(0, places(mask, valid), valid).unflatten(0, mask.shape)
