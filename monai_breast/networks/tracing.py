"""Networks skip absent inputs and work in passes. A recorded graph can do neither, so they ask."""

import torch


def recording() -> bool:
    """Whether this call is being turned into TorchScript or ONNX."""
    return torch.jit.is_tracing() or torch.compiler.is_exporting()
