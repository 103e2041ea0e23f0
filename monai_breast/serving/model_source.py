"""Where a command's MODEL is."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from monai_breast.data.model_folder import ModelFolder, is_registered


def local_model(model: str | Path) -> AbstractContextManager[Path]:
    """The folder of an exported model, or of a `models:/` URI. A wrong folder fails before any slow import."""
    if not is_registered(model):
        ModelFolder(Path(model)).record()
        return nullcontext(Path(model))
    from monai_breast.serving.registry import fetched

    return fetched(str(model))
