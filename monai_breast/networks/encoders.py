"""Image encoders. Each takes grey pictures (n, 1, height, width) from 0 to 1, and returns feature maps."""

from pathlib import Path

import torch
from torch import nn

from monai_breast.errors import InputError

_IMAGENET_MEAN, _IMAGENET_SD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class ImageNetInput(nn.Module):
    """Grey to normalised RGB, channels last, which every later layer then keeps."""

    mean: torch.Tensor
    sd: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(_IMAGENET_MEAN), persistent=False)
        self.register_buffer("sd", torch.tensor(_IMAGENET_SD), persistent=False)

    def forward(self, grey: torch.Tensor) -> torch.Tensor:
        return ((grey.permute(0, 2, 3, 1) - self.mean) / self.sd).permute(0, 3, 1, 2)


class CompactEncoder(nn.Module):
    """The four convolution blocks of the BAA-MIL paper's Table 1."""

    features = 256
    gains_from_cpu_bfloat16 = True

    def __init__(self) -> None:
        super().__init__()
        self.input = ImageNetInput()
        self.blocks = nn.Sequential(
            *(
                nn.Sequential(
                    # BatchNorm cancels a bias, so computing its gradient would be wasted work.
                    nn.Conv2d(inputs, outputs, 3, padding=1, bias=False),
                    nn.BatchNorm2d(outputs),
                    nn.SiLU(),
                    nn.MaxPool2d(2),
                    nn.Dropout2d(dropout),
                )
                for inputs, outputs, dropout in ((3, 32, 0.0), (32, 64, 0.1), (64, 128, 0.2), (128, 256, 0.3))
            )
        )

    def forward(self, grey: torch.Tensor) -> torch.Tensor:
        return self.blocks(self.input(grey))


class PretrainedEncoder(nn.Module):
    """A timm network whose BatchNorm layers keep their ImageNet statistics.

    Args:
        name: timm's.
        pretrained: Whether to load ImageNet weights, which timm downloads once.
        weights: A local file to load them from instead.
    """

    gains_from_cpu_bfloat16 = False  # depthwise convolutions are slower in it

    def __init__(
        self, name: str = "efficientnet_b0.ra_in1k", pretrained: bool = True, weights: Path | None = None
    ) -> None:
        import timm  # slow to import, and the default encoder does without

        super().__init__()
        self.input = ImageNetInput()
        source = {"file": str(weights)} if weights else None
        try:
            self.body = timm.create_model(name, pretrained=pretrained, pretrained_cfg_overlay=source, num_classes=0)
        except Exception as error:  # the hub client's, the file system's or timm's
            raise InputError(
                f"The weights of {name} cannot be loaded ({error}). Offline, give their file as --encoder_weights."
            ) from error
        self.features = self.body.num_features

    def train(self, mode: bool = True) -> "PretrainedEncoder":
        super().train(mode)
        for layer in self.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.eval()
        return self

    def forward(self, grey: torch.Tensor) -> torch.Tensor:
        return self.body.forward_features(self.input(grey))
