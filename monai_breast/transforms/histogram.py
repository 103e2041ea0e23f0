"""Global histogram matching of the foreground: `fit_reference` learns from training images, the transform applies."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import cv2
import numpy as np
from monai.config import KeysCollection, NdarrayOrTensor
from monai.transforms import MapTransform, Transform

from monai_breast.transforms.grey import as_bytes, as_unit, channels, like
from monai_breast.transforms.skin_line import find_tissue

_LEVELS = 256


def fit_reference(
    cases: Iterable[Mapping[Hashable, Any]], key: str = "image", foreground_key: str | None = None
) -> list[float]:
    """The share of all foreground pixels at each of 256 grey levels. Give it training cases only."""
    total = np.zeros(_LEVELS)
    for case in cases:
        for plane in map(as_bytes, channels(case[key])):
            total += _counts(plane, _foreground(plane, case[foreground_key] if foreground_key else None))
    if not total.any():
        raise ValueError("A histogram reference needs at least one image with a foreground.")
    return (total / total.sum()).tolist()


def _foreground(plane: np.ndarray, given: NdarrayOrTensor | None) -> np.ndarray:
    return find_tissue(plane) if given is None else channels(given)[0] > 0


def _counts(plane: np.ndarray, foreground: np.ndarray) -> np.ndarray:
    return cv2.calcHist([plane], [0], foreground.view(np.uint8), [_LEVELS], [0, _LEVELS]).ravel().astype(float)


class MatchHistogram(Transform):
    """Give the foreground the histogram of `fit_reference`, keeping the order of its values. The rest is untouched."""

    def __init__(self, reference: Sequence[float]) -> None:
        shares = np.asarray(reference, dtype=float)
        if shares.shape != (_LEVELS,) or shares.min() < 0 or not shares.any():
            raise ValueError(f"A reference is {_LEVELS} shares, as fit_reference returns them.")
        self.levels = np.flatnonzero(shares)
        self.quantiles = shares[self.levels].cumsum() / shares.sum()

    def __call__(self, img: NdarrayOrTensor, foreground: NdarrayOrTensor | None = None) -> NdarrayOrTensor:
        """Without a `foreground` mask of shape (1, height, width), it is the tissue inside the skin line."""
        matched = []
        for plane in channels(img):
            levels = as_bytes(plane)
            inside = _foreground(levels, foreground)
            reached = _counts(levels, inside).cumsum()
            table = np.interp(reached / max(reached[-1], 1), self.quantiles, self.levels / 255).astype(np.float32)
            matched.append(np.where(inside, cv2.LUT(levels, table), as_unit(plane)))
        return like(img, matched)


class MatchHistogramd(MapTransform):
    """Dictionary wrapper of `MatchHistogram`."""

    fitted = True  # so the cache also keeps what comes before it, which all folds share

    def __init__(
        self,
        keys: KeysCollection,
        reference: Sequence[float],
        foreground_key: str | None = None,
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.match, self.foreground_key = MatchHistogram(reference), foreground_key

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        foreground = data[self.foreground_key] if self.foreground_key else None
        return {**data, **{key: self.match(data[key], foreground) for key in self.key_iterator(data)}}
