"""The CEM paper's enhancement steps that need no fitting. Each returns float32 from 0 to 1."""

import cv2
import numpy as np
from monai.config import KeysCollection
from skimage.restoration import denoise_wavelet

from monai_breast.transforms.grey import PerChannel, PerKey, as_bytes, as_unit


class PercentileWindow(PerChannel):
    """Clip values of any range to two percentiles of the whole picture, and scale them. A flat picture becomes 0."""

    def __init__(self, lower: float = 5.0, upper: float = 99.5) -> None:
        if not 0 <= lower < upper <= 100:
            raise ValueError(f"Percentiles must rise within 0 to 100, not {lower} and {upper}.")
        self.percentiles = (lower, upper)

    def plane(self, plane: np.ndarray) -> np.ndarray:
        if plane.dtype != np.uint8:
            ends = np.percentile(plane, self.percentiles)
            if not np.isfinite(ends).all():
                raise ValueError("The picture holds NaN or infinite values. Replace them first.")
            return self._scaled(plane, *ends)
        # The same percentiles, read from a histogram, and the same scaling through a table.
        reached = cv2.calcHist([plane], [0], None, [256], [0, 256]).ravel().cumsum(dtype=np.float64)
        ranks = np.array(self.percentiles) / 100 * (reached[-1] - 1)
        below, above = (np.searchsorted(reached, whole, side="right") for whole in (np.floor(ranks), np.ceil(ranks)))
        return cv2.LUT(plane, self._scaled(np.arange(256), *(below + ranks % 1 * (above - below))))

    @staticmethod
    def _scaled(values: np.ndarray, low: float, high: float) -> np.ndarray:
        scaled = np.subtract(values, low, dtype=np.float32)
        scaled *= 1 / (high - low) if high > low else 0
        return scaled.clip(0, 1, out=scaled)


class LocalContrast(PerChannel):
    """Add `amount` times the difference from a Gaussian blur of `sigma` pixels. The paper gives neither value."""

    def __init__(self, sigma: float = 5.0, amount: float = 1.0) -> None:
        self.sigma, self.amount = sigma, amount

    def plane(self, plane: np.ndarray) -> np.ndarray:
        plane = as_unit(plane)
        blurred = cv2.GaussianBlur(plane, (0, 0), self.sigma, borderType=cv2.BORDER_REFLECT)
        return cv2.addWeighted(plane, 1 + self.amount, blurred, -self.amount, 0).clip(0, 1)


class Clahe(PerChannel):
    """OpenCV's contrast-limited equalisation in 8 bits, on `tiles` x `tiles` tiles. The paper gives neither value."""

    def __init__(self, clip_limit: float = 2.0, tiles: int = 8) -> None:
        self.clip_limit, self.tiles = clip_limit, tiles

    def plane(self, plane: np.ndarray) -> np.ndarray:
        return as_unit(cv2.createCLAHE(self.clip_limit, (self.tiles, self.tiles)).apply(as_bytes(plane)))


class WaveletDenoise(PerChannel):
    """Soft BayesShrink thresholding, by scikit-image. The defaults are the paper's."""

    def __init__(self, wavelet: str = "db1", levels: int = 2) -> None:
        self.wavelet, self.levels = wavelet, levels

    def plane(self, plane: np.ndarray) -> np.ndarray:
        plane = as_unit(plane)
        denoised = denoise_wavelet(plane, wavelet=self.wavelet, wavelet_levels=self.levels, method="BayesShrink")
        # A picture with no fine detail has no noise estimate, and comes back as NaN.
        return denoised.clip(0, 1) if np.isfinite(denoised).all() else plane


class PercentileWindowd(PerKey):
    """Dictionary wrapper of `PercentileWindow`."""

    def __init__(
        self, keys: KeysCollection, lower: float = 5.0, upper: float = 99.5, allow_missing_keys: bool = False
    ) -> None:
        super().__init__(keys, PercentileWindow(lower, upper), allow_missing_keys)


class LocalContrastd(PerKey):
    """Dictionary wrapper of `LocalContrast`."""

    def __init__(
        self, keys: KeysCollection, sigma: float = 5.0, amount: float = 1.0, allow_missing_keys: bool = False
    ) -> None:
        super().__init__(keys, LocalContrast(sigma, amount), allow_missing_keys)


class Clahed(PerKey):
    """Dictionary wrapper of `Clahe`."""

    def __init__(
        self, keys: KeysCollection, clip_limit: float = 2.0, tiles: int = 8, allow_missing_keys: bool = False
    ) -> None:
        super().__init__(keys, Clahe(clip_limit, tiles), allow_missing_keys)


class WaveletDenoised(PerKey):
    """Dictionary wrapper of `WaveletDenoise`."""

    def __init__(
        self, keys: KeysCollection, wavelet: str = "db1", levels: int = 2, allow_missing_keys: bool = False
    ) -> None:
        super().__init__(keys, WaveletDenoise(wavelet, levels), allow_missing_keys)
