"""DICOM files and folders: finding the one series in them, and stacking it."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import numpy as np
import pydicom
from pydicom.uid import ImplicitVRLittleEndian

from monai_breast.data.grouping import grouped
from monai_breast.data.images.dicom_frames import Frame, frame_count
from monai_breast.data.images.dicom_order import order_frames
from monai_breast.data.images.image import MAX_FILES, Geometry, Image, check_size
from monai_breast.data.paths import files_under
from monai_breast.errors import InputError

_DERIVED_OBJECTS = ("SEG", "RTDOSE")  # they have pixels and positions, but are not scans
_VIEWS = dict.fromkeys(("CC", "399162004", "R-10242"), "CC") | dict.fromkeys(("MLO", "399368009", "R-10226"), "MLO")


def read_dicom(path: Path, series: str | None) -> Image:
    frames, skipped = find_frames(path)
    if not frames:
        raise InputError(
            "it holds no DICOM image. The other formats that can be read are PNG, JPEG, NIfTI and NRRD, "
            "given one file a row and with their extension."
        )
    frames = _one_series(frames, series, skipped)
    first, gaps = frames[0], list[str]()
    geometry = None
    if first.steps is not None:
        geometry = Geometry(first.steps[0], first.steps[1], np.zeros((len(frames), 3)))
    if geometry and all(frame.placed for frame in frames):
        frames, repeated, gaps = order_frames(frames, geometry.normal)
        skipped += repeated
        geometry = Geometry(geometry.column_step, geometry.row_step, np.array([frame.origin for frame in frames]))
    elif len(frames) > 1:
        raise InputError(f"its {len(frames)} images have no positions, so are not a volume. Give them one a row.")

    check_size(len(frames), first.dataset.Rows, first.dataset.Columns)
    pixels = np.empty((len(frames), first.dataset.Rows, first.dataset.Columns), dtype=np.float32)
    for index, frame in enumerate(frames):
        try:
            pixels[index] = frame.pixels()
        except (ValueError, RuntimeError, NotImplementedError) as error:
            reason = " ".join(str(error).split())
            raise InputError(f"{frame.path.name} cannot be decoded ({reason}). Export it uncompressed.") from error
    numbers = tuple(frame.number for frame in frames if frame.number is not None)
    ambiguous = len(set(numbers)) < len(frames)
    return Image(
        pixels,
        first.hounsfield,
        numbers=tuple(range(1, len(frames) + 1)) if ambiguous else numbers,
        files=tuple(frame.path for frame in frames),
        geometry=geometry,
        modality=first.dataset.get("Modality"),
        vendor=str(first.dataset.get("Manufacturer", "")),
        uids=tuple(str(frame.dataset.get("SOPInstanceUID", "")) for frame in frames),
        view=view_of(first.dataset),
        for_processing=first.dataset.get("PresentationIntentType") == "FOR PROCESSING",
        numbers_ambiguous=ambiguous,
        gaps=tuple(gaps),
        skipped=tuple(skipped),
    )


def view_of(dataset: pydicom.Dataset) -> str | None:
    """From the coded view or the view position. Scanned films of CBIS-DDSM have it in PatientOrientation."""
    codes = [item.get("CodeValue") for item in dataset.get("ViewCodeSequence") or ()]
    words = map(str, (*codes, dataset.get("ViewPosition"), dataset.get("PatientOrientation")))
    return next((_VIEWS[word] for word in words if word in _VIEWS), None)


def side_of(dataset: pydicom.Dataset) -> str | None:
    side = dataset.get("ImageLaterality") or dataset.get("Laterality")
    return side if side in ("L", "R") else None


def open_dicom(path: Path, *, pixels: bool = True) -> pydicom.Dataset | None:
    with path.open("rb") as file:
        start = file.read(132)
    # Old archives write no preamble; such a file opens with an element of group 2 or 8.
    if start[128:] != b"DICM" and start[:2] not in (b"\x02\x00", b"\x08\x00"):
        return None
    dataset = pydicom.dcmread(path, force=True, defer_size="2 MB", stop_before_pixels=not pixels)
    dataset.file_meta.setdefault("TransferSyntaxUID", ImplicitVRLittleEndian)
    return dataset


def find_frames(source: Path) -> tuple[list[Frame], list[tuple[str, str]]]:
    """Every frame in a file or under a folder, and the name and reason of each file that has none."""
    files = list(islice(files_under(source), MAX_FILES + 1))
    if len(files) > MAX_FILES:
        raise InputError(f"it holds over {MAX_FILES:,} files, the limit. Give the folder of one series.")
    frames: list[Frame] = []
    skipped, seen = [], set()
    for path in files:
        dataset = open_dicom(path)
        if dataset is None:
            skipped.append((path.name, "not DICOM"))
        elif "PixelData" not in dataset:
            kind = dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID")
            if "Image Storage" in getattr(kind, "name", ""):
                raise InputError(f"{path.name} is cut short, before its pixels. Export it again.")
            skipped.append((path.name, "not an image"))
        elif dataset.get("Modality") in _DERIVED_OBJECTS:
            skipped.append((path.name, "not a scan"))
        else:
            check_size(frame_count(dataset), dataset.Rows, dataset.Columns)
            own = [Frame(path, dataset, index) for index in range(frame_count(dataset))]
            # With the position and MRI's number, since some anonymisers give every slice and phase one UID.
            identity = (
                dataset.get("SOPInstanceUID") or path,
                tuple(own[0].origin) if own[0].origin is not None else path,
                dataset.get("Modality") == "MR" and own[0].number,
            )
            if identity in seen:
                skipped.append((path.name, "a second copy"))
            else:
                frames += own
            seen.add(identity)
    return frames, skipped


def _one_series(frames: list[Frame], wanted: str | None, skipped: list[tuple[str, str]]) -> list[Frame]:
    """The frames of the only series, or of the wanted one. Scouts and screen captures give way to a scan."""
    scans = [frame for frame in frames if frame.placed and "LOCALIZER" not in (frame.dataset.get("ImageType") or ())]
    matching = [
        own
        for own in by_series(scans or frames)
        if wanted in (None, own[0].dataset.get("SeriesInstanceUID"), str(own[0].dataset.get("SeriesNumber")))
    ]
    if len(matching) != 1:
        raise InputError(
            f"it holds {describe_series(scans or frames)}. "
            "Give one series' folder, or its number or UID in the 'series' column."
        )

    stack = matching[0]
    if scans:
        steps = np.array([frame.steps for frame in stack])
        aligned = np.abs(steps - np.median(steps, axis=0)).max(axis=(1, 2)) < 0.01
        # Reformats often open with one picture that shows where their slices lie.
        if (~aligned).sum() > (len(stack) > 2):
            raise InputError("its slices differ in orientation or pixel size. Give one stack, or one slice a row.")
        stack = [frame for frame, keep in zip(stack, aligned, strict=True) if keep]
    if len({(frame.dataset.Rows, frame.dataset.Columns) for frame in stack}) > 1:
        raise InputError("its slices differ in size. Give one stack, or one slice a row.")
    others = {frame.path for frame in frames} - {frame.path for frame in stack}
    skipped += [(path.name, "not a slice of this series") for path in sorted(others)]
    return stack


def by_series(frames: Iterable[Frame]) -> list[list[Frame]]:
    return grouped(frames, lambda frame: frame.dataset.get("SeriesInstanceUID"))


def describe_series(frames: Iterable[Frame]) -> str:
    return "; ".join(
        f"series {own[0].dataset.get('SeriesNumber')} ({len(own)} images, such as {own[0].path.name})"
        for own in by_series(frames)
    )
