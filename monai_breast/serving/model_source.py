"""Where a command's MODEL is."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from monai_breast.bundle_paths import bundle_path
from monai_breast.data.model_folder import SHIPPED, ModelFolder, is_registered
from monai_breast.errors import InputError


def shipped_model() -> Path:
    return bundle_path(SHIPPED) / "model"


def local_model(model: str | Path) -> AbstractContextManager[Path]:
    """The folder of an exported model, of `cem` or of a `models:/` URI. A wrong one fails before any slow import."""
    if is_registered(model):
        from monai_breast.serving.registry import fetched

        return fetched(str(model))
    if model == SHIPPED and ModelFolder(Path(model)).weights_path.exists():
        raise InputError(f"{model} is the shipped model, and also one here. Write ./{model}, or {shipped_model()}.")
    ModelFolder(folder := shipped_model() if model == SHIPPED else Path(model)).record()
    return nullcontext(folder)
