"""Finding the phases of a dynamic contrast-enhanced (DCE) scan among DICOM frames, in order and with their times."""

from collections.abc import Callable, Collection, Hashable, Sequence
from functools import partial

import numpy as np

from monai_breast.data.grouping import grouped
from monai_breast.data.images.dicom import by_series, describe_series
from monai_breast.data.images.dicom_frames import Frame
from monai_breast.data.images.mr_frames import b_value, clock, described, words
from monai_breast.data.images.mr_stacks import by_position
from monai_breast.errors import InputError

Phase = list[Frame]
_DAY = 86_400
_LEAST_SPAN_S = 30  # times that lie closer are those of the reconstruction, or an anonymiser's
SUBTRACTED = {"SUB", "SUBS", "SUBTRACT", "SUBTRACTED", "SUBTRACTION", "MIP"}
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
    frames = [frame for frame in frames if not (words(frame) | described(frame)) & SUBTRACTED]
    if not frames:
        raise InputError("it holds only subtractions. Give the phases themselves.")
    subtractions = philips_subtractions(frames)
    frames = [frame for frame in frames if frame not in subtractions]
    if _repeats(proper := [frame for frame in frames if "TEST" not in described(frame)]):
        frames = proper  # without the trial of the fat suppression
    weighted = (own for own in by_series(frames) if not any(b_value(frame) for frame in own))
    alike = grouped((frame for own in weighted for frame in own), _protocol)
    scans = [exam for own in alike for scan in _by_timing(own) for exam in _by_exam(scan)]
    if not scans:
        raise InputError("it is diffusion-weighted. Give the DCE here, and this in the 'dwi' column.")
    dynamic = [scan for scan in scans if _repeats(scan)]
    dynamic = [scan for scan in dynamic if words(scan[0]) & {"WATER", "W"}] or dynamic  # of a Dixon scan
    if len(dynamic or scans) > 1:
        listed = "; or ".join(describe_series(scan) for scan in dynamic or scans)
        raise InputError(f"it is unclear which is the DCE: {listed}. Give its folder, or its phases joined by ';'.")
    (scan,) = dynamic or scans
    split = [_split(own) for own in by_series(_acquired(scan))]
    tags = [tag for _, tag in split if tag]
    if len(split) > 1:
        moments = [tuple(_CLUES[tag](phases[0][0]) for tag in _ACROSS_SERIES[:3]) for phases, _ in split]
        if 1 < len(set(moments)) < len(moments):
            raise InputError("some of its series have the same time, so are copies or subtractions. List the phases.")
        tag, (order,) = _first_clue(_ACROSS_SERIES, [[phases[0][0] for phases, _ in split]])
        split, tags = [split[index] for index in order], [tag, *tags]
    found = [phase for phases, _ in split for phase in phases]
    _check_complete(found)
    return found, list(dict.fromkeys(tags))


def philips_subtractions(frames: Collection[Frame]) -> set[Frame]:
    """They are named as their source, after an `s`."""
    names = {frame: str(frame.dataset.get("SeriesDescription", "")) for frame in frames}
    derived = {f"s{name}" for name in names.values() if name}
    return {frame for frame, name in names.items() if name in derived}


def begins_enhanced(phases: Sequence[Phase]) -> bool:
    """Whether the headers suggest that the first phase has contrast. Some scanners say so of all phases."""
    first = phases[0][0]
    marked = first.dataset.get("ContrastBolusAgent") not in (None, "", "NONE") or described(first) & {"POST", "1ST"}
    return bool(marked) and "PRE" not in described(first)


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


def _check_complete(phases: Sequence[Phase]) -> None:
    firsts = [phase[0] for phase in phases]
    for tag in ("TemporalPositionIndex", "TemporalPositionIdentifier"):
        numbers = _values(tag, firsts)
        if numbers is not None and len(set(numbers)) > 1:
            expected = max(numbers.max(), firsts[-1].dataset.get("NumberOfTemporalPositions") or 0)
            if len(phases) < expected:
                raise InputError(f"it has {len(phases)} of {expected:.0f} phases, by its {tag}. Export it again.")


def timing(frame: Frame) -> tuple[float, ...]:
    """Repetition time, echo time and flip angle; 0 if unknown."""
    values = (
        frame.value("MRTimingAndRelatedParametersSequence", "RepetitionTime"),
        frame.value("MREchoSequence", "EffectiveEchoTime") or frame.dataset.get("EchoTime"),
        frame.value("MRTimingAndRelatedParametersSequence", "FlipAngle"),
    )
    return tuple(float(value or 0) for value in values)


def _by_timing(frames: Sequence[Frame]) -> list[list[Frame]]:
    """Scanners vary it a little between phases."""

    scans: dict[tuple[float, ...], list[Frame]] = {}
    for same in grouped(frames, timing):
        own = timing(same[0])
        scans.setdefault(next((one for one in scans if np.allclose(one, own, rtol=0.15)), own), []).extend(same)
    return list(scans.values())


def _by_exam(scan: list[Frame]) -> list[list[Frame]]:
    """Two visits are two scans. Some anonymisers give each series its own exam, which leaves none with phases."""
    exams = grouped(scan, lambda frame: frame.dataset.get("StudyInstanceUID"))
    return exams if sum(map(_repeats, exams)) > 1 else [scan]


def _acquired(scan: Sequence[Frame]) -> Sequence[Frame]:
    """Beside original phases, a derived series is a map or a corrected copy, unless it was scanned before them all."""
    originals = [frame for frame in scan if "DERIVED" not in words(frame)]
    if not _repeats(originals):
        return scan
    start = min(clock(frame, "AcquisitionTime") or 0 for frame in originals)
    derived = (frame for frame in scan if "DERIVED" in words(frame))
    return [*originals, *(frame for frame in derived if (clock(frame, "AcquisitionTime") or _DAY) < start)]


def _protocol(frame: Frame) -> Hashable:
    """What all phases of one scan share exactly."""
    return (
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
