"""Putting the frames of one series in order along the slice normal."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from monai_breast.data.images.dicom_frames import Frame
from monai_breast.errors import InputError

SAME_POSITION_MM = 0.1
_GAP_FACTOR = 1.5
_MAX_REPEATED_SHARE = 0.2


def order_frames(frames: Sequence[Frame], normal: np.ndarray) -> tuple[list[Frame], list[tuple[str, str]], list[str]]:
    """Sort frames by position, with one frame at each.

    Returns:
        The frames, the name and reason of each that was left out, and a line for each gap.
    """
    depth = {frame: float(frame.origin @ normal) for frame in frames if frame.origin is not None}
    candidates = _without_overlaps(frames, depth) if frames[0].hounsfield else frames
    kept: list[Frame] = []
    for frame in sorted(candidates, key=depth.__getitem__):
        if not kept or depth[frame] - depth[kept[-1]] > SAME_POSITION_MM:
            kept.append(frame)
    if len(candidates) - len(kept) > max(1, _MAX_REPEATED_SHARE * len(kept)):
        raise InputError(
            f"{len(candidates)} images lie at {len(kept)} positions, so the series holds several phases. "
            "Give a folder with one phase."
        )
    chosen = set(kept)
    skipped = [(frame.path.name, "another image covers its position") for frame in frames if frame not in chosen]
    return kept, skipped, _gaps(kept, depth)


def _without_overlaps(frames: Sequence[Frame], depth: dict[Frame, float]) -> list[Frame]:
    """Take the longest CT acquisition whole and the others where they extend it, so phases never interleave."""
    acquisitions = defaultdict(list)
    for frame in frames:
        acquisitions[
            frame.value("FrameContentSequence", "FrameAcquisitionNumber") or frame.dataset.get("AcquisitionNumber")
        ].append(frame)
    kept: list[Frame] = []
    covered: list[tuple[float, float]] = []
    for _, acquisition in sorted(acquisitions.items(), key=lambda item: (-len(item[1]), item[0] or 0)):
        kept += [frame for frame in acquisition if not any(low <= depth[frame] <= high for low, high in covered)]
        depths = [depth[frame] for frame in acquisition]
        covered.append((min(depths) - SAME_POSITION_MM, max(depths) + SAME_POSITION_MM))
    return kept


def _gaps(frames: Sequence[Frame], depth: dict[Frame, float]) -> list[str]:
    """Steps much longer than those on both sides. A series may change its spacing without having a gap."""
    steps = np.diff([depth[frame] for frame in frames])
    gaps = []
    for index, (before, after) in enumerate(pairwise(frames)):
        sides = [side for side in (steps[max(0, index - 3) : index], steps[index + 1 : index + 4]) if len(side)]
        usual = max((float(np.median(side)) for side in sides), default=np.inf)
        if steps[index] > _GAP_FACTOR * usual:
            gaps.append(f"{steps[index]:.4g} mm, not {usual:.4g}, between slices {before.number} and {after.number}")
    return gaps
