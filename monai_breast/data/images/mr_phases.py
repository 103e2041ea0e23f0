"""Finding the phases of a dynamic contrast-enhanced (DCE) scan among DICOM frames, in order and with their times."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial

import numpy as np

from monai_breast.data.images.dicom_frames import Frame
from monai_breast.data.images.mr_frames import b_value, clock, described, words
from monai_breast.data.images.mr_stacks import by_position, by_series, describe_series, grouped
from monai_breast.errors import InputError

Phase = list[Frame]
_DAY = 86_400
_LEAST_SPAN_S = 30  # times that lie closer are those of the reconstruction, or an anonymiser's
_SUBTRACTED = {"SUB", "SUBS", "SUBTRACT", "SUBTRACTED", "SUBTRACTION", "MIP"}
_COMPONENTS = {"WATER", "FAT", "W", "F", "IN", "OUT", "OPP", "IP", "OP", "P", "PHASE", "REAL", "IMAGINARY"}
_CLOCKS = ("AcquisitionTime", "ContentTime")


def _trigger_seconds(frame: Frame) -> float | None:
    milliseconds = frame.dataset.get("TriggerTime")
    return None if milliseconds is None else milliseconds / 1000


# What tells phases apart, most trusted first.
_CLUES: dict[str, Callable[[Frame], float | None]] = {
    "TemporalPositionIndex": lambda frame: frame.value("FrameContentSequence", "TemporalPositionIndex"),
    "TemporalPositionIdentifier": lambda frame: frame.dataset.get("TemporalPositionIdentifier"),
    "TriggerTime": _trigger_seconds,
    **{keyword: partial(clock, keyword=keyword) for keyword in _CLOCKS},
    "AcquisitionNumber": lambda frame: frame.dataset.get("AcquisitionNumber"),
    "InstanceNumber": lambda frame: frame.number,
    "SeriesNumber": lambda frame: frame.dataset.get("SeriesNumber"),
}
_ACROSS_SERIES = ("AcquisitionTime", "TemporalPositionIdentifier", "TriggerTime", "ContentTime", "SeriesNumber")


def find_phases(frames: Sequence[Frame]) -> tuple[list[Phase], list[str]]:
    """The phases, and the tags that ordered them. Subtractions, maps and other scans of the exam are left out.

    Raises:
        InputError: If several scans could be the DCE, or the order of its phases is unclear.
    """
    frames = [frame for frame in frames if not (words(frame) | described(frame)) & _SUBTRACTED]
    if not frames:
        raise InputError("it holds only subtractions. Give the phases themselves.")
    weighted = (own for own in by_series(frames) if not any(b_value(frame) for frame in own))
    scans = grouped((frame for own in weighted for frame in own), _protocol)
    if not scans:
        raise InputError("it is diffusion-weighted. Give the DCE here, and this in the 'dwi' column.")
    dynamic = [scan for scan in scans if _repeats(scan)]
    if len(dynamic or scans) > 1:
        listed = "; or ".join(describe_series(scan) for scan in dynamic or scans)
        raise InputError(f"it is unclear which is the DCE: {listed}. Give its folder, or its phases joined by ';'.")
    (scan,) = dynamic or scans
    originals = [frame for frame in scan if "DERIVED" not in words(frame)]
    split = [_split(own) for own in by_series(originals if _repeats(originals) else scan)]
    tags = [tag for _, tag in split if tag]
    if len(split) > 1:
        tag, (order,) = _first_clue(_ACROSS_SERIES, [[phases[0][0] for phases, _ in split]])
        split, tags = [split[index] for index in order], [tag, *tags]
    return [phase for phases, _ in split for phase in phases], list(dict.fromkeys(tags))


def phase_times(phases: Sequence[Phase]) -> tuple[list[float], float | None, str]:
    """Each phase's start in seconds from the first, the injection's if it is recorded, and the tag they came from."""
    for tag in ("AcquisitionTime", "TriggerTime", "ContentTime"):
        values = _values(tag, [frame for phase in phases for frame in phase])
        if values is None:
            continue
        starts = np.array([own.min() for own in np.split(values, np.cumsum([len(phase) for phase in phases[:-1]]))])
        if (np.diff(starts) > 0).all() and starts[-1] - starts[0] >= _LEAST_SPAN_S:
            bolus = clock(phases[-1][0], "ContrastBolusStartTime") if tag == "AcquisitionTime" else None
            injection = None if bolus is None else float((bolus - starts[0]) % _DAY)
            during = injection is not None and 0 < injection < starts[-1] - starts[0]
            return (starts - starts[0]).tolist(), injection if during else None, tag
    return [], None, ""


def runs_backwards(phases: Sequence[Phase]) -> bool:
    starts = _values("AcquisitionTime", [phase[0] for phase in phases])
    return starts is not None and bool((np.diff(starts) < 0).any())


def _protocol(frame: Frame) -> Hashable:
    """What all phases of one scan share."""
    timing = (
        frame.value("MRTimingAndRelatedParametersSequence", "RepetitionTime"),
        frame.value("MREchoSequence", "EffectiveEchoTime") or frame.dataset.get("EchoTime"),
        frame.value("MRTimingAndRelatedParametersSequence", "FlipAngle"),
    )
    return (
        *(round(float(value or 0)) for value in timing),
        *np.round(np.ravel(np.asarray(frame.steps)), 1),
        frame.dataset.Rows,
        frame.dataset.Columns,
        frozenset(words(frame) & _COMPONENTS),
        "FS" in str(frame.dataset.get("ScanOptions")),
    )


def _repeats(frames: Sequence[Frame]) -> bool:
    """Whether they make up several volumes."""
    positions = {tuple(np.round(np.asarray(frame.origin), 1)) for frame in frames}
    return len(by_series(frames)) > 1 or len(positions) < len(frames)


def _split(series: Sequence[Frame]) -> tuple[list[Phase], str]:
    slices = by_position(series)
    if len(slices[0]) == 1:
        return [list(series)], ""
    tag, orders = _first_clue(list(_CLUES), slices)
    ordered = ([repeats[index] for index in order] for repeats, order in zip(slices, orders, strict=True))
    return [list(phase) for phase in zip(*ordered, strict=True)], tag


def _first_clue(tags: Sequence[str], rows: Sequence[Sequence[Frame]]) -> tuple[str, np.ndarray]:
    """The first tag that differs between all the frames of each row, and the order that it gives each row."""
    for tag in tags:
        values = _values(tag, [frame for row in rows for frame in row])
        if values is not None and (np.diff(np.sort(values := values.reshape(len(rows), -1))) > 0).all():
            return tag, np.argsort(values)
    raise InputError(
        f"no time or number in the headers tells the order of its {len(rows[0])} phases. "
        "Give each phase its own folder or file, and join them by ';' in order."
    )


def _values(tag: str, frames: Sequence[Frame]) -> np.ndarray | None:
    found = [_CLUES[tag](frame) for frame in frames]
    if any(value is None for value in found):
        return None
    values = np.array(found, dtype=float)
    past_midnight = tag in _CLOCKS and np.ptp(values) > _DAY / 2
    return values + _DAY * (values < _DAY / 2) if past_midnight else values
