"""What the server was started with. MONAI Label hands it on to its training process as JSON."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel


class LabelOptions(BaseModel):
    """`overlays` and `settings` are those of the studies that it starts; `folder` is for the annotations."""

    manifest: Path
    folder: Path
    model: Path | None
    overlays: list[Path]
    settings: dict[str, Any]
    device: str
    rules: Path | None
    subtract: bool
