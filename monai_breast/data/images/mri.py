"""Reading breast MRI: a DCE scan as phases, and any single volume."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from monai_breast.data.images.dicom import by_series, describe_series
from monai_breast.data.images.dicom_frames import Frame
from monai_breast.data.images.image import reading
from monai_breast.data.images.mr_frames import b_value, described, words
from monai_breast.data.images.mr_phases import (
    SUBTRACTED,
    Phase,
    begins_enhanced,
    find_phases,
    phase_times,
    runs_backwards,
)
from monai_breast.data.images.mr_stacks import by_position, mr_frames, stack
from monai_breast.data.images.volume import Volume
from monai_breast.data.images.volumes import VOLUME_ENDINGS, open_volume_file
from monai_breast.errors import InputError

_SCAN_SECONDS = (60, 3600)  # if a whole DCE is not within this, a 4-D file's step is a repetition time or a default
_DIFFUSION = {"DWI", "DIFF", "DIFFUSION", "TRACEW"}
# By column: header words that confirm a series, and words that else show it to be another.
_ROLE_WORDS: dict[str, tuple[set[str], set[str]]] = {
    "ce": (set(), {"T2", "STIR", "ADC", *_DIFFUSION, *SUBTRACTED}),
    "t2": ({"T2", "STIR", "TIRM"}, {"T1", "ADC", *_DIFFUSION, *SUBTRACTED}),
    "dwi": (_DIFFUSION, {"T1", "T2", "STIR"}),
    "adc": ({"ADC", "APPARENT", "DADC"}, {"T1", "T2", "STIR", *_DIFFUSION}),
}


@dataclass(frozen=True)
class Dynamic:
    """A DCE scan.

    Attributes:
        phases: In order, from the one before contrast.
        starts: Of each phase, in seconds from the first; empty if the files do not say.
        injection: On the same clock, if the header records it.
        ordered_by: The tags that gave the order, or `manifest` or `file`.
        timed_by: The tag that gave the starts, or `file`.
        left_out: The other series in its folder.
        begins_enhanced: Whether the headers suggest that the phase before contrast is missing.
    """

    phases: list[Volume]
    starts: Sequence[float] = ()
    injection: float | None = None
    ordered_by: str = "file"
    timed_by: str = ""
    left_out: str = ""
    begins_enhanced: bool = False


def read_dce(paths: Sequence[str | Path]) -> Dynamic:
    """Read a DICOM folder or a 4-D file, or several folders or files in the order of their phases."""
    volumes: list[Volume] = []
    phases: list[Phase] = []
    tags: list[str] = []
    others: list[Frame] = []
    step = 0.0
    for path in map(Path, paths):
        with reading(path):
            if is_volume_file(path):
                own, step = file_volumes(path)
            else:
                found, tags = find_phases(frames := mr_frames(path))
                used = {frame for phase in found for frame in phase}
                others += [frame for frame in frames if frame not in used]
                own, phases = [stack(phase, path.name) for phase in found], phases + found
        volumes += own
    if len(volumes) < 2:
        raise InputError(
            f"{volumes[0].name} holds one phase. Give all phases, the one before contrast too, or use the 'ce' column."
        )
    if len(phases) < len(volumes):
        timed = len(paths) == 1 and _SCAN_SECONDS[0] <= step * (len(volumes) - 1) <= _SCAN_SECONDS[1]
        starts = [step * index for index in range(len(volumes))] * timed
        return Dynamic(volumes, starts, None, "manifest" if len(paths) > 1 else "file", "file" * timed)
    if len(paths) > 1 and runs_backwards(phases):
        raise InputError("the DCE phases are not listed in the order of their AcquisitionTime. Reorder them.")
    starts, injection, timed_by = phase_times(phases)
    ordered_by = "manifest" if len(paths) > 1 else ", ".join(tags)
    return Dynamic(volumes, starts, injection, ordered_by, timed_by, describe_series(others), begins_enhanced(phases))


def read_volume(path: str | Path, role: str = "") -> Volume:
    """Read one 3-D volume. With a `role`, `ce` or `t2`, DICOM whose headers call it something else is refused."""
    with reading(path := Path(path)):
        return only_volume(path) if is_volume_file(path) else only_stack(mr_frames(path), path.name, role)


def file_volumes(path: Path) -> tuple[list[Volume], float]:
    """Those of a NIfTI or NRRD file, and the seconds from each to the next."""
    file = open_volume_file(path)
    affine = np.diag([-1.0, -1, 1, 1]) if file.to_lps is None else np.vstack([file.to_lps, [0, 0, 0, 1]])
    if not abs(np.linalg.det(affine)) > 1e-9:
        raise InputError("its header gives the voxels no size. Convert it again.")
    placed = file.to_lps is not None
    return [replace(Volume.of(voxels, affine, path.name), placed=placed) for voxels in file.voxels], file.seconds


def is_volume_file(path: Path) -> bool:
    return path.name.lower().endswith(VOLUME_ENDINGS) and not path.is_dir()


def only_volume(path: Path) -> Volume:
    first, *others = file_volumes(path)[0]
    if others:
        raise InputError(f"it holds {len(others) + 1} volumes, where one is expected.")
    return first


def only_stack(frames: Sequence[Frame], name: str, role: str) -> Volume:
    if len(by_series(frames)) > 1:
        raise InputError(f"it holds {describe_series(frames)}. Give one series' folder.")
    if (count := len(by_position(frames)[0])) > 1:
        raise InputError(f"it holds {count} volumes, where one is expected.")
    check_role(frames[0], role)
    return stack(frames, name, is_map=role == "adc")


def check_role(frame: Frame, role: str) -> None:
    told = words(frame) | described(frame) | ({"DWI"} if b_value(frame) else set())
    own, foreign = _ROLE_WORDS.get(role, (set(), set()))
    if (wrong := told & foreign) and not told & own:
        raise InputError(f"its header says {min(wrong)}, so it does not belong in the '{role}' column.")
