"""Decoding and cropping once for a whole study."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import joblib
import torch
from monai.data import PersistentDataset
from monai.transforms import RandomizableTrait, Transform

from monai_breast import __version__
from monai_breast.data.manifest import Case
from monai_breast.engines.tensor_files import save_tensors
from monai_breast.networks.selection import sent

_MEMORY_BYTES = 400_000_000  # of each dataset; the rest is read from the disk in every epoch
_CONTENT = 2  # raised whenever the transforms add something to a case


class CachedCases(PersistentDataset):
    """MONAI's disk cache, keyed on content and settings, and safe to kill.

    The key covers the case with its `content` digest, and every deterministic transform with its fitted values. Folds
    and arms that agree on those share an entry, and nothing stale is ever served. What comes before the first
    transform that calls itself `fitted` is cached as well, so that a new fold need not decode the images again.
    """

    def __init__(self, data: Sequence[Case], transform: Sequence[Callable] | Callable, cache_dir: Path | str) -> None:
        # joblib's hash, unlike pickle's bytes, does not depend on which equal strings happen to be one object.
        super().__init__(data, transform, cache_dir, hash_transform=lambda steps: joblib.hash(steps).encode())
        self.folder, self._used, self._read = Path(cache_dir), 0, set[str]()
        self._kept: dict[str, Case] = {}
        self._device: torch.device | None = None
        steps = self.transform.transforms
        self.shared_steps = next((index for index, step in enumerate(steps) if getattr(step, "fitted", False)), 0)
        self.shared = CachedCases(data, steps[: self.shared_steps], cache_dir) if self.shared_steps else None

    def _pre_transform(self, item_transformed: Case) -> Any:
        if self.shared is None:
            return super()._pre_transform(item_transformed)
        end = self.transform.get_index_of_first(
            lambda s: isinstance(s, RandomizableTrait) or not isinstance(s, Transform)
        )
        return self.transform(self.shared._cachecheck(item_transformed), start=self.shared_steps, end=end)

    def keep_on(self, device: torch.device) -> None:
        """Return cases on a GPU, and keep them there if they fit."""
        self._device = device

    @cached_property
    def _budget(self) -> float:
        """First asked for in the second epoch, when the activations have taken their memory."""
        return torch.cuda.mem_get_info(self._device)[0] / 2 if self._device else _MEMORY_BYTES

    def prepare(self, index: int) -> None:
        """Cache a case without loading it."""
        self._cached(self.data[index])

    def _cachecheck(self, item_transformed: Case) -> Any:
        name = repr(item_transformed)
        if (case := self._kept.get(name)) is None:
            case = torch.load(path := self._cached(item_transformed), weights_only=True)
            case = {key: sent(one, self._device) if isinstance(one, torch.Tensor) else one for key, one in case.items()}
            # From its second reading, so that a single pass over the cohort keeps nothing.
            if name in self._read and (used := self._used + path.stat().st_size) < self._budget:
                self._kept[name], self._used = case, used
            self._read.add(name)
        return {key: value.clone() if isinstance(value, torch.Tensor) else value for key, value in case.items()}

    def _cached(self, case: Case) -> Path:
        path = self.folder / f"{joblib.hash([__version__, _CONTENT, self.transform_hash, repr(case)], 'sha1')}.pt"
        if not path.is_file():
            save_tensors(path, self._pre_transform(dict(case)))
        return path
