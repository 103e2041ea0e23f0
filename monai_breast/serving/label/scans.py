"""Whether a box was drawn on the scan that its case names now. A sheet may point an id at another exam."""

from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

from monai_breast.data.images.volume import Volume
from monai_breast.data.manifest import Case
from monai_breast.data.paths import files_under
from monai_breast.transforms.mri_sequences import LoadSequencesd, volumes_of

_SAMPLED_BYTES = 2**16


def scan_marks(case: Case) -> dict[str, str]:
    """Hashes, to keep with a box."""
    return {"scan_file": _file_mark(case), "scan_pixels": _pixel_marks(case)[-1]}


def same_scan(case: Case, marks: Mapping[str, Any]) -> bool:
    """The file is quick to compare. The pixels and their place also hold for an exam that was exported again."""
    return marks.get("scan_file") == _file_mark(case) or marks.get("scan_pixels") in _pixel_marks(case)


def _file_mark(case: Case) -> str:
    """Of the start and the middle of its largest file."""
    files = list(files_under(Path((case["dce"] or [case["ce"]])[0])))
    if not files:
        return ""
    with (largest := max(files, key=lambda file: file.stat().st_size)).open("rb") as stream:
        start = stream.read(_SAMPLED_BYTES)
        stream.seek(largest.stat().st_size // 2)
        return sha256(start + stream.read(_SAMPLED_BYTES)).hexdigest()


def _pixel_marks(case: Case) -> list[str]:
    return [_pixel_mark(volume) for _, volume in volumes_of(LoadSequencesd(())(case))]


def _pixel_mark(volume: Volume) -> str:
    place = volume.affine.round(1) + 0.0  # without negative zeros
    return sha256(place.tobytes() + volume.middle_slice().tobytes()).hexdigest()
