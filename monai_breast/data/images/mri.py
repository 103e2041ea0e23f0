"""Reading breast MRI: a DCE scan as phases, DWI by b-value, ADC in one unit, and any other volume."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from monai_breast.data.files import b_value_file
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
from monai_breast.data.images.mr_stacks import by_position, by_series, describe_series, grouped, mr_frames, stack
from monai_breast.data.images.volume import Region, Volume
from monai_breast.data.images.volumes import VOLUME_ENDINGS, open_volume_file
from monai_breast.errors import InputError

_SCAN_SECONDS = (60, 3600)  # if a whole DCE is not within this, a 4-D file's step is a repetition time or a default
_TARGET_B, _LEAST_HIGH_B, _HIGHEST_FITTED_B = 800, 300, 1000
_SAME_B = 20  # scanners report the b-value that they reached, such as 795 or 805
_ADC_UNITS = {"m²/s": 1e9, "mm²/s": 1e3, "10⁻³ mm²/s": 1.0, "10⁻⁶ mm²/s": 1e-3}
_TISSUE_ADC = (0.25, 5.0)  # in 10⁻³ mm²/s; free water has 3
_MAPS = {"ADC", "EADC", "EXP", "FA", "APPARENT", "CALC", "CALCULATED"}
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


@dataclass(frozen=True)
class Diffusion:
    """The image whose `b_value` is nearest to 800 s/mm², and the ADC in 10⁻³ mm²/s if there are several b-values."""

    image: Volume
    b_value: float | None = None
    adc: Volume | None = None


def read_dce(paths: Sequence[str | Path]) -> Dynamic:
    """Read a DICOM folder or a 4-D file, or several folders or files in the order of their phases."""
    volumes: list[Volume] = []
    phases: list[Phase] = []
    tags: list[str] = []
    others: list[Frame] = []
    step = 0.0
    for path in map(Path, paths):
        with reading(path):
            if _is_volume_file(path):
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
        return _only_volume(path) if _is_volume_file(path) else _only_stack(mr_frames(path), path.name, role)


def read_adc(path: str | Path) -> tuple[Volume, str]:
    """An ADC map in 10⁻³ mm²/s, and the unit that its rescaled values were in. Tissue leaves no doubt about that."""
    with reading(path := Path(path)):
        if _is_volume_file(path):
            stored = _only_volume(path)
        else:
            frames = mr_frames(path)
            marked = [frame for frame in frames if "ADC" in words(frame)]
            named = [frame for frame in frames if {"ADC", "APPARENT"} & described(frame)]
            stored = _only_stack(marked or named or frames, path.name, "adc")
        sample = stored.read(np.s_[:: max(1, stored.shape[2] // 8), :, :])
        # The upper end, since air and suppressed fat have any low value.
        typical = float(np.percentile(sample[sample > 0], 90)) if (sample > 0).any() else 0.0
        for unit, factor in _ADC_UNITS.items():
            if _TISSUE_ADC[0] <= typical * factor <= _TISSUE_ADC[1]:
                return _scaled(stored, factor), unit
        raise InputError(
            f"its values reach about {typical:.3g}, which is no ADC of tissue in {', '.join(_ADC_UNITS)}. "
            "Give the map itself, or leave 'adc' blank to have it computed from 'dwi'."
        )


def read_dwi(path: str | Path, b_values: Sequence[float] | None = None) -> Diffusion:
    """Read DWI. A file of several volumes needs their `b_values`, or a `.bval` file beside it."""
    with reading(path := Path(path)):
        pairs = _file_dwi(path, b_values) if _is_volume_file(path) else _dicom_dwi(path)
        known = sorted(((b, volume) for b, volume in pairs if b is not None), key=lambda pair: pair[0])
        if len(pairs) == 1 and not known:
            return Diffusion(pairs[0][1])
        if len(known) < len(pairs):
            raise InputError(
                f"the b-values of its {len(pairs)} volumes are unknown. "
                "List those of a NIfTI or NRRD file in the 'b_values' column, or give only the high-b volume."
            )
        if known[-1][0] < _LEAST_HIGH_B:
            raise InputError(f"its highest b-value is {known[-1][0]:g} s/mm², so it is not diffusion-weighted.")
        if not all(volume.same_grid(known[0][1]) for _, volume in known):
            raise InputError("its b-values lie on different grids. Give one DWI scan.")
    breaks = np.flatnonzero(np.diff([b for b, _ in known]) > _SAME_B) + 1
    shells = [[known[index] for index in own] for own in np.split(np.arange(len(known)), breaks)]
    traces = {float(np.mean([b for b, _ in own])): _trace([volume for _, volume in own]) for own in shells}
    high = min((b for b in traces if b >= _LEAST_HIGH_B), key=lambda b: abs(b - _TARGET_B))
    fitted = {b: one for b, one in traces.items() if b <= max(high, _HIGHEST_FITTED_B)}  # beyond, decay is not linear
    return Diffusion(traces[high], high, _adc(fitted) if len(fitted) > 1 else None)


def file_volumes(path: Path) -> tuple[list[Volume], float]:
    """Those of a NIfTI or NRRD file, and the seconds from each to the next."""
    file = open_volume_file(path)
    affine = np.diag([-1.0, -1, 1, 1]) if file.to_lps is None else np.vstack([file.to_lps, [0, 0, 0, 1]])
    if not abs(np.linalg.det(affine)) > 1e-9:
        raise InputError("its header gives the voxels no size. Convert it again.")
    placed = file.to_lps is not None
    return [replace(Volume.of(voxels, affine, path.name), placed=placed) for voxels in file.voxels], file.seconds


def _is_volume_file(path: Path) -> bool:
    return path.name.lower().endswith(VOLUME_ENDINGS) and not path.is_dir()


def _only_volume(path: Path) -> Volume:
    first, *others = file_volumes(path)[0]
    if others:
        raise InputError(f"it holds {len(others) + 1} volumes, where one is expected.")
    return first


def _only_stack(frames: Sequence[Frame], name: str, role: str) -> Volume:
    if len(by_series(frames)) > 1:
        raise InputError(f"it holds {describe_series(frames)}. Give one series' folder.")
    if (count := len(by_position(frames)[0])) > 1:
        raise InputError(f"it holds {count} volumes, where one is expected.")
    _check_role(frames[0], role)
    return stack(frames, name, is_map=role == "adc")


def _check_role(frame: Frame, role: str) -> None:
    told = words(frame) | described(frame) | ({"DWI"} if b_value(frame) else set())
    own, foreign = _ROLE_WORDS.get(role, (set(), set()))
    if (wrong := told & foreign) and not told & own:
        raise InputError(f"its header says {min(wrong)}, so it does not belong in the '{role}' column.")


def _file_dwi(path: Path, b_values: Sequence[float] | None) -> list[tuple[float | None, Volume]]:
    volumes = file_volumes(path)[0]
    if not b_values and (sidecar := b_value_file(path)):
        b_values = [float(number) for number in re.split(r"[\s,]+", sidecar.read_text().strip())]
    if b_values and len(b_values) != len(volumes):
        raise InputError(f"it holds {len(volumes)} volumes, but {len(b_values)} b-values are listed.")
    return [(b_values[index] if b_values else None, volume) for index, volume in enumerate(volumes)]


def _dicom_dwi(path: Path) -> list[tuple[float | None, Volume]]:
    scans = by_series(frame for frame in mr_frames(path) if not words(frame) & _MAPS)
    scans = [own for own in scans if not described(own[0]) & _MAPS]
    if not scans:
        raise InputError("it holds only computed maps. Give ADC in the 'adc' column.")
    b_values = {frame: b_value(frame) for own in scans for frame in own}
    weighted = [own for own in scans if any(b_values[frame] for frame in own)]
    # Some scanners write each b-value as a series of its own; other scans of the exam may carry a b-value of 0.
    split = all(len({b_values[frame] for frame in own}) == 1 for own in weighted)
    timings = {(own[0].dataset.get("EchoTime"), own[0].dataset.Rows) for own in weighted}
    if split and weighted:
        weighted = [own for own in scans if (own[0].dataset.get("EchoTime"), own[0].dataset.Rows) in timings]
    scans = weighted or scans
    if not weighted:
        _check_role(scans[0][0], "dwi")
    if len(scans) > 1 and not (weighted and split and len(timings) == 1):
        raise InputError(f"it holds {describe_series(frame for own in scans for frame in own)}. Give one's folder.")
    return [
        (b_values[same[0]] or 0.0 if weighted else b_values[same[0]], stack(direction, path.name))
        for own in scans
        for same in grouped(own, b_values.__getitem__)
        for direction in zip(*by_position(same), strict=True)
    ]


def _scaled(volume: Volume, factor: float) -> Volume:
    return replace(volume, read=lambda region: volume.read(region) * np.float32(factor))


def _trace(directions: Sequence[Volume]) -> Volume:
    """Their geometric mean."""

    def read(region: Region) -> np.ndarray:
        return np.prod([one.read(region).clip(0) ** np.float32(1 / len(directions)) for one in directions], axis=0)

    return replace(directions[0], read=read)


def _adc(traces: dict[float, Volume]) -> Volume:
    """The least-squares slope of the log signal over b, or 0 where a signal is."""
    centred = np.array(list(traces)) - np.mean(list(traces))
    weights = (-1000 * centred / (centred @ centred)).astype(np.float32)

    def read(region: Region) -> np.ndarray:
        signals = np.stack([one.read(region) for one in traces.values()])
        signals[:, (signals <= 0).any(axis=0)] = 1
        return np.tensordot(weights, np.log(signals), 1).clip(0)

    return replace(next(iter(traces.values())), read=read)
