"""An exported model: where its parts lie."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from monai_breast.data.files import read_record

FORMAT_VERSION = 1
SHIPPED = "cem"  # the name of the model in the package, and of its bundle


def is_registered(model: object) -> bool:
    """Whether it is the URI of a model in MLflow's registry."""
    return str(model).startswith("models:/")


@dataclass(frozen=True)
class ModelFolder:
    root: Path

    @property
    def config_path(self) -> Path:
        return self.root / "configs" / "inference.json"

    @property
    def metadata_path(self) -> Path:
        return self.root / "configs" / "metadata.json"

    @property
    def logging_path(self) -> Path:
        return self.root / "configs" / "logging.conf"

    @property
    def onnx_arguments_path(self) -> Path:
        return self.root / "configs" / "onnx.json"

    @property
    def bank_path(self) -> Path:
        return self.root / "configs" / "concepts.csv"

    @property
    def weights_path(self) -> Path:
        return self.root / "models" / "model.pt"

    @property
    def card_path(self) -> Path:
        return self.root / "docs" / "README.md"

    def copy_to(self, root: Path) -> None:
        """Its own files alone: users also keep predictions, which are patient data, in a model's folder."""
        configs = (self.config_path, self.metadata_path, self.logging_path, self.onnx_arguments_path, self.bank_path)
        for path in filter(Path.exists, (*configs, self.weights_path, self.card_path)):
            (copy := root / path.relative_to(self.root)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)

    def record(self) -> dict[str, Any]:
        """The `model` entry of the metadata: bundle, marks, calibration, threshold and results."""
        absent = f"{self.root} is not an exported model. Make one with: monai-breast export STUDY -o MODEL"
        return read_record(self.metadata_path, FORMAT_VERSION, absent, "model")
