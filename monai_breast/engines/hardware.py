"""Choices that depend on the machine: device and precision."""

import re

import torch
from torch import nn

from monai_breast.errors import InputError


def choose_device(name: str = "auto") -> torch.device:
    """`auto` is CUDA if there is one, else the CPU. `mps` is untested, so it is used only by name."""
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", name):
        raise InputError(f"device is auto, cpu, cuda, cuda:N or mps, not {name!r}.")
    device = torch.device(("cuda" if torch.cuda.is_available() else "cpu") if name == "auto" else name)
    available = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    if (device.index or 0) >= available.get(device.type, 1):
        raise InputError(f"This machine has no device {name!r}. Use --device cpu.")
    return device


def uses_bfloat16(precision: str, network: nn.Module, device: torch.device) -> bool:
    """`auto` takes bfloat16 where the hardware has it and the network's layers gain from it."""
    if precision != "auto":
        return precision == "bf16"
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    gains = any(getattr(part, "gains_from_cpu_bfloat16", False) for part in network.modules())
    return device.type == "cpu" and gains and torch.cpu._is_avx512_bf16_supported()


def place(network: nn.Module, device: torch.device) -> nn.Module:
    """Move a network to its device, channels last."""
    for layer in network.to(device).modules():
        if isinstance(layer, nn.Conv2d | nn.Conv3d):
            layout = torch.channels_last if isinstance(layer, nn.Conv2d) else torch.channels_last_3d
            layer.to(memory_format=layout)
    return network
