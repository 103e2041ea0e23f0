"""Saving tensors whole or not at all."""

from pathlib import Path
from typing import Any

import torch

from monai_breast.data.files import writing


def save_tensors(path: Path, content: Any) -> None:
    with writing(path) as file:
        torch.save(content, file)
