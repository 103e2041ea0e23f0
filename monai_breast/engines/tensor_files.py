"""Saving tensors whole or not at all."""

from pathlib import Path
from typing import Any

import torch

from monai_breast.data.files import replacing


def save_tensors(path: Path, content: Any) -> None:
    """Through Python's own file, so that a full disk is told as that."""
    with replacing(path) as partial, partial.open("wb") as file:
        torch.save(content, file)
