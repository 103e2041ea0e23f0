"""Reading diffusion MRI: DWI by b-value, and ADC in one unit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from monai_breast.data.grouping import grouped
from monai_breast.data.images.dicom import by_series, describe_series
from monai_breast.data.images.image import reading
from monai_breast.data.images.mr_frames import b_value, described, words
from monai_breast.data.images.mr_stacks import by_position, mr_frames, stack
from monai_breast.data.images.mri import check_role, file_volumes, is_volume_file, only_stack, only_volume
from monai_breast.data.images.volume import Region, Volume
from monai_breast.data.paths import b_value_file
from monai_breast.errors import InputError

_TARGET_B, _LEAST_HIGH_B, _HIGHEST_FITTED_B = 800, 300, 1000
_SAME_B = 20  # scanners report the b-value that they reached, such as 795 or 805
_ADC_UNITS = {"m²/s": 1e9, "mm²/s": 1e3, "10⁻³ mm²/s": 1.0, "10⁻⁶ mm²/s": 1e-3}
_TISSUE_ADC = (0.25, 5.0)  # in 10⁻³ mm²/s; free water has 3
_MAPS = {"ADC", "EADC", "EXP", "FA", "APPARENT", "CALC", "CALCULATED"}


@dataclass(frozen=True)
class Diffusion:
    """The image whose `b_value` is nearest to 800 s/mm², and the ADC in 10⁻³ mm²/s if there are several b-values."""

    image: Volume
    b_value: float | None = None
    adc: Volume | None = None


def read_adc(path: str | Path) -> tuple[Volume, str]:
    """An ADC map in 10⁻³ mm²/s, and the unit that its rescaled values were in. Tissue leaves no doubt about that."""
    with reading(path := Path(path)):
        if is_volume_file(path):
            stored = only_volume(path)
        else:
            frames = mr_frames(path)
            marked = [frame for frame in frames if "ADC" in words(frame)]
            named = [frame for frame in frames if {"ADC", "APPARENT"} & described(frame)]
            stored = only_stack(marked or named or frames, path.name, "adc")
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
        pairs = _file_dwi(path, b_values) if is_volume_file(path) else _dicom_dwi(path)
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
        check_role(scans[0][0], "dwi")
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
