"""A lesion's time-intensity curve (TIC), and its BI-RADS classes."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.ndimage import map_coordinates

from monai_breast.data.boxes import Box
from monai_breast.data.images.mri import Dynamic
from monai_breast.data.images.volume import Volume
from monai_breast.errors import InputError
from monai_breast.transforms.lesion_steps import LesionTransform

EARLY_SECONDS = 120
_ASSUMED_DELAY_S = 20  # from the injection to the start of the next phase
_HOTTEST_SHARE, _LEAST_VOXELS = 0.1, 3
_LEAST_RISE = 0.04  # of the whole box
_BARELY = "it barely enhances: check the box, and that the first phase has no contrast"


def initial_class(percent: float) -> str:
    return "slow" if percent < 50 else "medium" if percent <= 100 else "fast"


def delayed_class(percent: float) -> str:
    return "washout" if percent < -10 else "plateau" if percent <= 10 else "persistent"


def box_signal(phases: Sequence[Volume], box: Box) -> np.ndarray:
    """The first phase's voxels whose centres lie in the box, in every phase: shape (phases, voxels)."""
    block = phases[0].around(box.points())
    inside = box.holds(centres := block.centres())
    if not inside.any():  # a box thinner than a slice
        distance = np.linalg.norm(centres - box.centre, axis=-1)
        inside = distance <= distance.min() + np.median(box.size) / 4
    points = centres[inside]

    def values(phase: Volume) -> np.ndarray:
        if phase.same_grid(phases[0]):
            return phase.around(box.points()).pixels()[inside]
        own = phase.around(points)
        return map_coordinates(own.pixels(), own.indices(points).T[::-1], order=1, mode="nearest")

    return np.stack([values(phase) for phase in phases])


def hottest_curve(signal: np.ndarray, before: int, after: int) -> np.ndarray:
    """The mean by phase of the tenth of the voxels that gain most between two phases."""
    gain = signal[after] - signal[before]
    least = np.sort(gain)[-min(len(gain), max(_LEAST_VOXELS, round(_HOTTEST_SHARE * len(gain))))]
    return signal[:, gain >= least].mean(axis=1, dtype=float)


class Kineticsd(LesionTransform):
    """From `dce` and `box`, add the early phase as `ce`, and `tic_initial` and `tic_delayed`, unless they are given.

    The initial rise is from the last phase before contrast to the phase nearest to 120 s, or to an earlier peak. The
    delayed change is from there to the last phase. Without timing, the first phase after contrast is the early one.
    `phase_times`, in seconds from the injection, replaces the header's.
    """

    def change(self, lesion: dict[str, Any]) -> None:
        facts = lesion["facts"]
        given = facts.setdefault("given", [name for name in ("ce", "tic_initial", "tic_delayed") if lesion.get(name)])
        facts["tic_given"] = " ".join(name.removeprefix("tic_") for name in given if name != "ce")
        if not (dce := lesion.get("dce")):
            return
        signal = box_signal(dce.phases, lesion["box"])
        before, times, facts["timing"] = phase_timing(dce, signal, lesion.get("phase_times"))
        early = early_phase(before, times)
        curve = hottest_curve(signal, before, early)
        if curve[before] <= 0:
            raise InputError("the box holds no signal before contrast. Give unsubtracted phases, and check the box.")
        peak = before + 1 + int(curve[before + 1 : early + 1].argmax())
        rise, change = 100 * (curve[peak] / curve[before] - 1), 100 * (curve[-1] / max(curve[peak], 1e-9) - 1)
        delayed = early < len(curve) - 1
        found: dict[str, Any] = {"ce": dce.phases[early], "tic_initial": initial_class(round(rise, 6))}
        found["tic_delayed"] = delayed_class(round(change, 6)) if delayed else None
        lesion |= {name: value for name, value in found.items() if name not in given}
        lesion["image_untimed"] = times is None
        facts.update(
            curve=curve.tolist(),
            box_curve=signal.mean(axis=1, dtype=float).tolist(),
            times=None if times is None else times.tolist(),
            ordered_by=dce.ordered_by,
            left_out=dce.left_out,
            before_phase=before,
            early_phase=early,
            initial_percent=float(rise),
            delayed_percent=float(change) if delayed else None,
        )
        lesion["image_doubts"] = [doubt for doubt in lesion["image_doubts"] if doubt != _BARELY]
        means, medians = signal.mean(axis=1), np.median(signal, axis=1)
        if medians.min() < medians[before] / 2:
            raise InputError(
                f"its phase {medians.argmin() + 1} is far darker than before contrast. Leave out subtractions."
            )
        if means[before + 1 :].max() < means[before] * (1 + _LEAST_RISE):
            if dce.begins_enhanced and "tic_initial" not in given:
                raise InputError(
                    "its first phase is marked as having contrast, and the box barely enhances after it. Add the phase "
                    "before contrast; or, if it is there, fill in tic_initial."
                )
            lesion["image_doubts"].append(_BARELY)


def early_phase(before: int, times: np.ndarray | None) -> int:
    return before + 1 + (0 if times is None else int(np.abs(times[before + 1 :] - EARLY_SECONDS).argmin()))


def phase_timing(dce: Dynamic, signal: np.ndarray, given: Sequence[float] | None) -> tuple[int, np.ndarray | None, str]:
    """The last phase before contrast, the middle of each phase in seconds from the injection, and their source."""
    if given:
        if len(given) != len(signal):
            raise InputError(f"phase_times lists {len(given)} times, and the DCE has {len(signal)} phases.")
        return max(0, sum(time <= 0 for time in given) - 1), np.array(given), "manifest"
    before = _last_unenhanced(signal)
    if dce.injection is not None:  # a phase that had mostly passed by then shows no contrast
        before = max(0, sum((start + end) / 2 <= dce.injection for start, end in pairwise(dce.starts)) - 1)
    if not dce.starts:
        return before, None, "unknown, so the first phase after contrast is taken as early"
    # The wait after the scan before contrast is arbitrary, so it gives neither a phase's length nor the injection.
    starts = np.array(dce.starts)
    lengths = np.diff(starts[before + 1 :])
    middles = starts + (lengths.min() if len(lengths) else min(starts[-1] - starts[before], EARLY_SECONDS)) / 2
    if dce.injection is not None:
        return before, middles - dce.injection, f"{dce.timed_by} and ContrastBolusStartTime"
    times = middles - starts[before + 1] + _ASSUMED_DELAY_S
    return before, times, f"{dce.timed_by}, with the injection assumed {_ASSUMED_DELAY_S} s before phase {before + 2}"


def _last_unenhanced(signal: np.ndarray) -> int:
    """Some protocols scan several times before the injection. Such a phase has next to none of the later rise."""
    curve = hottest_curve(signal, 0, 1 + int(signal[1:].mean(axis=1).argmax()))
    rise = curve - curve[0]
    if rise.max() < 0.2 * curve[0]:
        return 0
    return max(0, int(np.argmax(rise > 0.1 * min(rise.max(), curve[0]))) - 1)
