"""Image encoders. Each turns grey views (n, views, height, width), from 0 to 1, into maps (n, views, features, ...)."""

from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from monai_breast.errors import InputError, suggest
from monai_breast.networks.lean_relu6 import use_lean_relu6
from monai_breast.networks.pooled_norm import norm_silu_pool

_IMAGENET_MEAN, _IMAGENET_SD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class ImageNetInput(nn.Module):
    """Grey views to one batch of normalised RGB, channels last, which every later layer then keeps."""

    mean: torch.Tensor
    sd: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(_IMAGENET_MEAN), persistent=False)
        self.register_buffer("sd", torch.tensor(_IMAGENET_SD), persistent=False)

    def forward(self, grey: torch.Tensor) -> torch.Tensor:
        return ((grey.flatten(0, 1)[..., None] - self.mean) / self.sd).permute(0, 3, 1, 2)


def _by_view(maps: torch.Tensor, grey: torch.Tensor) -> torch.Tensor:
    return maps.unflatten(0, (-1, grey.shape[1]))


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)  # BatchNorm would cancel a bias
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        if self.training or torch.is_grad_enabled():
            return norm_silu_pool(self.conv(maps), self.norm)
        norm: Any = self.norm  # folded into the convolution, which saves a pass over its output
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        weight, bias = self.conv.weight * scale[:, None, None, None], norm.bias - norm.running_mean * scale
        return functional.max_pool2d(functional.silu(functional.conv2d(maps, weight, bias, padding=1), True), 2)


class CompactEncoder(nn.Module):
    """The four convolution blocks of the BAA-MIL paper's Table 1.

    Args:
        paired_dropout: Whether the views of one item lose the same channels. If each loses its own, as in the paper,
            the difference between two breasts' features is mostly dropout noise during training.
    """

    features = 256
    gains_from_cpu_bfloat16 = True

    def __init__(self, paired_dropout: bool = True) -> None:
        super().__init__()
        self.paired_dropout, self.dropouts = paired_dropout, (0.0, 0.1, 0.2, 0.3)
        self.input = ImageNetInput()
        self.blocks = nn.ModuleList(_Block(inputs, outputs) for inputs, outputs in pairwise((3, 32, 64, 128, 256)))

    def forward(self, grey: torch.Tensor) -> torch.Tensor:
        maps, sharing = self.input(grey), grey.shape[1] if self.paired_dropout else 1
        for block, dropout in zip(self.blocks, self.dropouts, strict=True):
            maps = block(maps)
            if self.training and dropout:
                kept = functional.dropout(maps.new_ones(len(maps) // sharing, maps.shape[1], 1, 1), dropout)
                maps = maps * kept.repeat_interleave(sharing, dim=0)
        return _by_view(maps, grey)


def _downloaded(name: str) -> str | None:
    """The hub's cached file. timm would ask the network whether it is the latest."""
    import timm
    from huggingface_hub import try_to_load_from_cache

    repository = timm.get_pretrained_cfg_value(name, "hf_hub_id")
    found = repository and try_to_load_from_cache(repository, "model.safetensors")
    return found if isinstance(found, str) else None


class PretrainedEncoder(nn.Module):
    """A timm network without its last layer.

    Args:
        name: timm's.
        pretrained: Whether to load ImageNet weights, which timm downloads once.
        weights: A local file to load them from instead, or a folder that holds `NAME.safetensors`.
        frozen_norm: Whether BatchNorm layers keep their ImageNet statistics in training.
        dropout: Within `embed`.
        stages: Of an EfficientNet's or MobileNet's seven, to keep only the first. They give finer maps.
        drop_path: With `stages`, the chance that training skips the last block; earlier ones are skipped less.
        channels: Makes the network's three from a grey view, in place of `ImageNetInput`.
    """

    def __init__(
        self,
        name: str = "efficientnet_b0.ra_in1k",
        pretrained: bool = True,
        weights: Path | None = None,
        frozen_norm: bool = True,
        dropout: float = 0.0,
        stages: int | None = None,
        drop_path: float = 0.0,
        channels: nn.Module | None = None,
    ) -> None:
        import timm  # slow to import, and the default encoder does without

        super().__init__()
        self.input, self.frozen_norm = channels or ImageNetInput(), frozen_norm
        if not timm.is_model(name):
            raise InputError(f"timm has no encoder {name!r}. {suggest(name, timm.list_pretrained())}")
        if weights and Path(weights).is_dir():
            weights = Path(weights, f"{name}.safetensors")
        if weights and not Path(weights).is_file():
            raise InputError(f"encoder_weights: there is no file {weights}.")
        rates: dict[str, Any] = {"drop_rate": dropout} | ({"drop_path_rate": drop_path} if stages else {})
        try:
            file = weights or (pretrained and _downloaded(name))
            source = {"file": str(file)} if file else None
            body: Any = timm.create_model(name, pretrained, pretrained_cfg_overlay=source, num_classes=0, **rates)
        except Exception as error:  # the hub client's, the file system's or timm's
            raise InputError(
                f"The weights of {name} cannot be loaded ({error}). Offline, give their file as --encoder_weights."
            ) from error
        self.body = body
        self.features: int = body.num_features
        self.embedding_size: int = body.head_hidden_size
        if stages and not hasattr(body, "conv_head"):
            raise InputError(f"{name} is no EfficientNet or MobileNet, so it has no stages. Set them to null.")
        if stages:
            body.blocks, body.conv_head, body.bn2 = body.blocks[:stages], nn.Identity(), nn.Identity()
            self.features = [one for one in body.blocks.modules() if isinstance(one, nn.Conv2d)][-1].out_channels
        use_lean_relu6(self.body)
        # Depthwise convolutions are slower in it.
        self.gains_from_cpu_bfloat16 = all(getattr(layer, "groups", 1) == 1 for layer in self.body.modules())

    def train(self, mode: bool = True) -> "PretrainedEncoder":
        super().train(mode)
        for layer in self.modules() if self.frozen_norm else ():
            if isinstance(layer, nn.BatchNorm2d):
                layer.eval()
        return self

    def forward(self, grey: torch.Tensor) -> torch.Tensor:
        return _by_view(self.body.forward_features(self.input(grey)), grey)

    def embed(self, maps: torch.Tensor) -> torch.Tensor:
        """From one view's maps to what the network's own last layer took, shape (n, `embedding_size`)."""
        return self.body.forward_head(maps, pre_logits=True)
