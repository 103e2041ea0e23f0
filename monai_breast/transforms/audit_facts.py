"""What each bundle's loader notes about a case's images, for the checks on duplicates and shortcuts."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch

from monai_breast.data.fingerprints import signature_and_background

_MOST_SIGNATURES = 12


def audit_facts(pictures: Sequence[np.ndarray], uids: Iterable[str], vendor: str, slices: int) -> dict[str, Any]:
    """From a case's pictures as they are stored, and the number of slices that it has."""
    signatures, backgrounds = zip(
        *map(signature_and_background, pictures[:: -(-len(pictures) // _MOST_SIGNATURES)]), strict=True
    )
    height, width = pictures[0].shape
    return {
        "signatures": torch.from_numpy(np.stack(signatures)),
        "uids": sorted({f"uid:{hashlib.sha256(uid.encode()).hexdigest()}" for uid in uids if uid}),
        "traits": {
            "vendor": [vendor],
            "image size": [height, width, width / height],
            "slice count": [slices],
            "background": np.mean(backgrounds, axis=0).tolist(),
        },
    }
