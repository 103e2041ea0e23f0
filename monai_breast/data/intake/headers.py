"""Walking an export, and gathering its files into series from their headers alone."""

import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from itertools import islice
from multiprocessing import get_context
from pathlib import Path

from joblib import cpu_count

from monai_breast.data.images.dicom import open_dicom
from monai_breast.data.images.dicom_frames import Frame, frame_count
from monai_breast.data.images.mr_frames import b_value
from monai_breast.data.paths import visible_files
from monai_breast.errors import InputError
from monai_breast.progress import progress

MAX_EXPORT_FILES = 2_000_000
_CHUNK, _MOST_WORKERS = 500, 8
_ONE_A_FILE = ("MG", "DX", "CR")  # a series of these may hold several views and energies


@dataclass
class Series:
    """The files of one series, or one mammogram.

    Attributes:
        exam: Its PatientID and StudyInstanceUID.
        files: Paths by each file's identity.
        copies: Paths of files whose identity is there already.
        positions: Of each file's frames, by its identity.
    """

    exam: str
    files: dict[str, str] = field(default_factory=dict)
    copies: list[str] = field(default_factory=list)
    positions: dict[str, tuple[tuple[float, ...], ...]] = field(default_factory=dict)
    b_values: set[float] = field(default_factory=set)

    def add(self, other: "Series") -> None:
        self.copies += [*other.copies, *(path for key, path in other.files.items() if key in self.files)]
        self.files |= {key: path for key, path in other.files.items() if key not in self.files}
        self.positions |= other.positions
        self.b_values |= other.b_values


def read_export(folder: Path) -> tuple[list[Series], Counter[str]]:
    """Its series, and the number of other files by what they are."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.")
    paths = list(islice(map(str, visible_files(folder)), MAX_EXPORT_FILES + 1))
    if len(paths) > MAX_EXPORT_FILES:
        raise InputError(f"{folder} holds over {MAX_EXPORT_FILES:,} files, the limit. Index its parts one by one.")
    chunks = [paths[start : start + _CHUNK] for start in range(0, len(paths), _CHUNK)]
    if len(chunks) <= 4:  # starting a process takes as long as reading that many
        return _merged(map(_read, chunks), len(chunks))
    with ProcessPoolExecutor(min(_MOST_WORKERS, cpu_count()), get_context("spawn")) as pool:
        return _merged(pool.map(_read, chunks), len(chunks))


def _merged(parts: Iterable[tuple[dict[str, Series], Counter[str]]], count: int) -> tuple[list[Series], Counter[str]]:
    found: dict[str, Series] = {}
    others: Counter[str] = Counter()
    for own, skipped in progress(parts, "Reading headers", count, unit="file", unit_scale=_CHUNK):
        others += skipped
        for key, series in own.items():
            found.setdefault(key, Series(series.exam)).add(series)
    return list(found.values()), others


def _read(paths: Sequence[str]) -> tuple[dict[str, Series], Counter[str]]:
    found: dict[str, Series] = {}
    others: Counter[str] = Counter()
    for path in paths:
        try:
            with warnings.catch_warnings(action="ignore"):  # they quote header values
                one = _file(path)
        except Exception:  # pydicom's errors share no base, and one bad file must not end the walk
            one = "damaged or unreadable"
        if isinstance(one, str):
            others[one] += 1
        else:
            found.setdefault(one[0], Series(one[1].exam)).add(one[1])
    return found, others


def _file(path: str) -> tuple[str, Series] | str:
    dataset = open_dicom(Path(path), pixels=False)
    if dataset is None or "SeriesInstanceUID" not in dataset:
        return "not DICOM" if dataset is None else "DICOMDIR, or DICOM that is cut short"
    modality, uid = dataset.get("Modality"), str(dataset.get("SOPInstanceUID", path))
    frames = [Frame(Path(path), dataset, index) for index in range(min(frame_count(dataset), 20_000))]
    positions = tuple(() if frame.origin is None else tuple(frame.origin.round(1).tolist()) for frame in frames)
    b_values = {b for frame in frames if modality == "MR" and (b := b_value(frame)) is not None}
    identity = f"{uid} {positions[0]} {dataset.get('InstanceNumber')}"
    exam = f"{dataset.get('PatientID')} {dataset.get('StudyInstanceUID')}"
    key = f"{exam} {dataset.SeriesInstanceUID} {identity if modality in _ONE_A_FILE else ''}"
    return key, Series(exam, {identity: path}, [], {identity: positions}, b_values)
