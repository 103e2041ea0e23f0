"""What the mammography transforms share: channel-first pictures, either 8-bit or floats from 0 to 1."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import cv2
import numpy as np
import torch
from monai.config import KeysCollection, NdarrayOrTensor
from monai.transforms import MapTransform, Transform
from monai.utils import convert_to_dst_type, convert_to_numpy


def channels(img: NdarrayOrTensor) -> np.ndarray:
    """A NumPy view of a picture of shape (channels, height, width)."""
    if img.ndim != 3:
        raise ValueError(f"Expected shape (channels, height, width), not {tuple(img.shape)}. Use EnsureChannelFirst.")
    return convert_to_numpy(img)


def like(img: NdarrayOrTensor, planes: list[np.ndarray]) -> NdarrayOrTensor:
    """Channels in the container of `img`, on its device and with its metadata."""
    stacked = planes[0][None] if len(planes) == 1 else np.stack(planes)
    return convert_to_dst_type(stacked, img, dtype=stacked.dtype)[0]


def as_unit(plane: np.ndarray) -> np.ndarray:
    """Float32 from 0 to 1."""
    if plane.dtype == np.uint8:
        return plane * np.float32(1 / 255)
    if not (plane.min() > -1e-3 and plane.max() < 1 + 1e-3):
        raise ValueError(
            f"Expected 8-bit values or floats from 0 to 1, not {plane.min():.4g} to {plane.max():.4g}. "
            "Apply PercentileWindow first."
        )
    return plane.astype(np.float32, copy=False)


def as_bytes(plane: np.ndarray) -> np.ndarray:
    return plane if plane.dtype == np.uint8 else cv2.convertScaleAbs(as_unit(plane), alpha=255)


def resized(plane: np.ndarray, height: int, width: int) -> np.ndarray:
    """Averaged over areas where it shrinks, so that fine texture does not alias."""
    shrinks = height <= plane.shape[0] or width <= plane.shape[1]
    return cv2.resize(plane, (width, height), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def fitted_within(plane: np.ndarray, size: int) -> np.ndarray:
    """Resized so that the longer side is `size`."""
    height, width = (max(1, round(side * size / max(plane.shape))) for side in plane.shape)
    return resized(plane, height, width)


class PerChannel(Transform):
    """Applies `plane` to each channel of an array, tensor or `MetaTensor`."""

    def plane(self, plane: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def __call__(self, img: NdarrayOrTensor) -> NdarrayOrTensor:
        return like(img, [self.plane(plane) for plane in channels(img)])


class PerKey(MapTransform):
    """Applies an array transform to each key."""

    def __init__(self, keys: KeysCollection, transform: Callable, allow_missing_keys: bool = False) -> None:
        super().__init__(keys, allow_missing_keys)
        self.transform = transform

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        return {**data, **{key: self.transform(data[key]) for key in self.key_iterator(data)}}


class StretchedBytes(Transform):
    """Stretch to `height` x `width` as a plain 8-bit tensor, which is small to cache. Boolean masks stay boolean."""

    def __init__(self, height: int, width: int) -> None:
        self.height, self.width = height, width

    def __call__(self, img: NdarrayOrTensor) -> torch.Tensor:
        return torch.from_numpy(np.stack([self._stretched(plane) for plane in channels(img)]))

    def _stretched(self, plane: np.ndarray) -> np.ndarray:
        if plane.dtype == bool:
            size = (self.width, self.height)
            return cv2.resize(plane.view(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT) > 0
        return as_bytes(resized(plane, self.height, self.width))


class StretchedBytesd(PerKey):
    """Dictionary wrapper of `StretchedBytes`."""

    def __init__(self, keys: KeysCollection, height: int, width: int, allow_missing_keys: bool = False) -> None:
        super().__init__(keys, StretchedBytes(height, width), allow_missing_keys)


class SquareBytesd(StretchedBytesd):
    def __init__(self, keys: KeysCollection, size: int, allow_missing_keys: bool = False) -> None:
        super().__init__(keys, size, size, allow_missing_keys)
