"""The CEM paper's network: an ImageNet backbone with a new last layer."""

import torch
from torch import nn

from monai_breast.networks.encoders import PretrainedEncoder


class ImageClassifier(nn.Module):
    """From grey images of shape (n, 1, height, width), with values from 0 to 1, to `logits` and `probability`."""

    def __init__(self, encoder: PretrainedEncoder) -> None:
        super().__init__()
        self.encoder, self.head = encoder, nn.Linear(encoder.embedding_size, 2)

    def forward(self, images: torch.Tensor) -> dict[str, torch.Tensor]:
        return self.classify(self.feature_maps(images))

    def feature_maps(self, images: torch.Tensor) -> torch.Tensor:
        return self.encoder(images).squeeze(1)

    def classify(self, maps: torch.Tensor) -> dict[str, torch.Tensor]:
        embedding = self.encoder.embed(maps).float()
        with torch.autocast(maps.device.type, enabled=False):  # bfloat16 logits would tie
            logits = self.head(embedding)
        return {"logits": logits, "probability": logits.softmax(dim=1)[:, 1]}
