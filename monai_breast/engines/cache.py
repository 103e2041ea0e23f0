"""Decoding and cropping once for a whole study."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import joblib
import torch
from monai.data import PersistentDataset

from monai_breast import __version__
from monai_breast.data.files import replacing
from monai_breast.data.manifest import Case


class CachedCases(PersistentDataset):
    """MONAI's disk cache, keyed on content and settings, and safe to kill.

    The key covers the case with its `content` digest, and every deterministic transform with its fitted values. Folds
    and arms that agree on those share an entry, and nothing stale is ever served.
    """

    def __init__(self, data: Sequence[Case], transform: Sequence[Callable] | Callable, cache_dir: Path | str) -> None:
        # joblib's hash, unlike pickle's bytes, does not depend on which equal strings happen to be one object.
        super().__init__(data, transform, cache_dir, hash_transform=lambda steps: joblib.hash(steps).encode())
        self.folder = Path(cache_dir)

    def _cachecheck(self, item_transformed: Case) -> Any:
        path = self.folder / f"{joblib.hash([__version__, self.transform_hash, repr(item_transformed)], 'sha1')}.pt"
        if not path.is_file():
            with replacing(path) as partial:
                torch.save(self._pre_transform(dict(item_transformed)), partial)
        return torch.load(path, weights_only=True)
