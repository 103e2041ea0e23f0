"""Recognising an image again after it was saved, resized or windowed, and what it shows apart from its tissue."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from monai_breast.data.files import writing

_SIDE, _WORKING_SIDE = 48, 256
_TISSUE_FROM, _FLAT_UNDER = 0.08, 0.001  # as shares of the picture's range
_EMPTY_UNDER = 0.15  # of the tissue's median
_LEAST_SIMILARITY = 0.6  # unrelated real images stay under 0.4, and copies are mostly over 0.8
_PLACEHOLDER_FROM = 4  # patients with one UID: an anonymiser's
_BLOCK = 1024


def signature_and_background(pixels: np.ndarray) -> tuple[np.ndarray, list[float]]:
    """Of one picture.

    Returns:
        The signs of its fine texture, shape (2, n): of the whole frame, and of the tissue's box, for padded copies.
        Then the empty share of the frame and of each margin, and the level and spread of what is empty.
    """
    # Averaging by a whole factor is several times as fast, and costs the edge a few pixels.
    factors = [-(-length // _WORKING_SIDE) for length in pixels.shape]
    height, width = (length // factor for length, factor in zip(pixels.shape, factors, strict=True))
    trimmed, size = pixels[: height * factors[0], : width * factors[1]], (width, height)
    small = cv2.resize(trimmed, size, interpolation=cv2.INTER_AREA).astype(np.float32)
    low, high = np.percentile(small[::4, ::4], [1, 99]).astype(np.float32)
    scaled = (small - low) / max(high - low, np.float32(1e-9))
    # By the tissue's median, since a bright lesion must not change what counts as empty.
    lit = scaled[::2, ::2][scaled[::2, ::2] > _TISSUE_FROM / 4]
    tissue = scaled > (_EMPTY_UNDER * np.median(lit) if lit.size else 0)
    rows, columns = (np.flatnonzero(tissue.mean(axis=axis) > 0.02) for axis in (1, 0))
    top, bottom, left, right = (*rows[[0, -1]], *columns[[0, -1]]) if len(rows) and len(columns) else (0, 0, 0, 0)
    margins = np.array([[top, size[1] - 1 - bottom], [left, size[0] - 1 - right]]) / [[size[1]], [size[0]]]
    clear = cv2.dilate(tissue.view(np.uint8), np.ones((5, 5), np.uint8)) == 0
    empty = small[clear] if clear.any() else np.array([low])
    background = [1 - tissue.mean(), *np.sort(margins).ravel(), np.median(empty), empty.std()]
    return np.stack([_signs(scaled), _signs(scaled[top : bottom + 1, left : right + 1])]), list(map(float, background))


def _signs(picture: np.ndarray) -> np.ndarray:
    """Signs give faint texture as much say as the outline, which all breasts and chests share."""
    small = cv2.resize(picture, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    detail = small - cv2.GaussianBlur(small, (0, 0), 1)
    inside = cv2.erode((small > _TISSUE_FROM).view(np.uint8), np.ones((3, 3), np.uint8))
    return (np.sign(detail) * (np.abs(detail) > _FLAT_UNDER) * inside).astype(np.int8).ravel()


@dataclass(frozen=True)
class Fingerprints:
    """A cohort's images. Each `*_of` array gives the place in `cases` that an entry belongs to.

    Attributes:
        cases: Their ids.
        patients: Their patients' ids.
        keys: Hashes of exact pixels, and of DICOM's SOPInstanceUIDs after `uid:`.
        signatures: Shape (n, 2, length).
    """

    cases: np.ndarray
    patients: np.ndarray
    keys: np.ndarray
    keys_of: np.ndarray
    signatures: np.ndarray
    signatures_of: np.ndarray

    def save(self, path: Path) -> None:
        with writing(path) as file:
            np.savez_compressed(file, **vars(self))

    @classmethod
    def load(cls, path: Path) -> "Fingerprints":
        with np.load(path) as arrays:
            return cls(**arrays)

    def shared_with(self, other: "Fingerprints") -> dict[tuple[int, int], str]:
        """Each pair of one of our cases and one of theirs that have an image in common, with how that shows."""
        pairs = dict.fromkeys(self._copies(other), "the same image, saved or resized again")
        theirs: dict[str, list[int]] = {}
        for key, case in zip(other.keys.tolist(), other.keys_of.tolist(), strict=True):
            theirs.setdefault(key, []).append(case)
        for key, case in sorted(zip(self.keys.tolist(), self.keys_of.tolist(), strict=True), reverse=True):
            owners, is_uid = theirs.get(key, []), key.startswith("uid:")
            if not is_uid or len(set(other.patients[owners])) < _PLACEHOLDER_FROM:
                how = "the same DICOM UID" if is_uid else "the same pixels"
                pairs |= {(case, owner): how for owner in owners[:_BLOCK]}
        return {pair: how for pair, how in pairs.items() if other is not self or pair[0] > pair[1]}

    def _copies(self, other: "Fingerprints") -> Iterator[tuple[int, int]]:
        for kind in range(2 * bool(len(self.signatures) and len(other.signatures))):
            theirs = _unit(other.signatures[:, kind])
            for start in range(0, len(self.signatures), _BLOCK):
                similarity = _unit(self.signatures[start : start + _BLOCK, kind]) @ theirs.T
                # Generated images resemble each other, so a copy must also stand out from an image's other matches.
                usual = np.quantile(similarity, 0.75, axis=1, method="lower").clip(0) * (len(theirs) >= 8)
                for ours, match in np.argwhere(similarity > (_LEAST_SIMILARITY + usual / 2)[:, None]):
                    yield int(self.signatures_of[start + ours]), int(other.signatures_of[match])


def _unit(signs: np.ndarray) -> np.ndarray:
    """A picture with next to no texture matches nothing."""
    values = signs.astype(np.float32)
    return values / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), np.float32(10))
