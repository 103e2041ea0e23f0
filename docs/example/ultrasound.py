"""The transform and the network of a study of breast ultrasound."""

import cv2
import numpy as np
import torch

from monai_breast.networks.classifier import ImageClassifier
from monai_breast.transforms.grey import PerChannel, PerKey, as_bytes


class Despeckle(PerChannel):
    def plane(self, plane: np.ndarray) -> np.ndarray:
        return cv2.medianBlur(as_bytes(plane), 5)


class Despeckled(PerKey):
    def __init__(self, keys: str) -> None:
        super().__init__(keys, Despeckle())


class PeakClassifier(ImageClassifier):
    """Pools each feature by its maximum."""

    def classify(self, maps: torch.Tensor) -> dict[str, torch.Tensor]:
        return super().classify(maps.amax(dim=(2, 3), keepdim=True))
