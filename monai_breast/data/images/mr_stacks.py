"""From the MRI frames under a folder to series, and from the frames of a series to volumes."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from monai_breast.data.images.body_parts import other_body_part
from monai_breast.data.images.dicom import find_frames
from monai_breast.data.images.dicom_frames import Frame
from monai_breast.data.images.dicom_order import SAME_POSITION_MM, order_frames
from monai_breast.data.images.image import check_size, reading
from monai_breast.data.images.mr_frames import signal, words
from monai_breast.data.images.volume import Region, Volume
from monai_breast.errors import InputError

_NOT_SLICES = {"LOCALIZER", "MIP", "PROJECTION"}


def mr_frames(path: Path) -> list[Frame]:
    """The frames that are slices of an MRI scan."""
    frames = find_frames(path)[0]
    if not frames:
        raise InputError("it holds no DICOM image. Give a DICOM folder, or a NIfTI or NRRD file with its extension.")
    if not any(frame.dataset.get("Modality") in ("MR", None, "") for frame in frames):
        raise InputError(f"it has modality {frames[0].dataset.Modality}, and is no MRI.")
    scans = [
        frame
        for frame in frames
        if frame.dataset.get("Modality") in ("MR", None, "")
        and frame.placed
        and frame.dataset.SamplesPerPixel == 1
        and not words(frame) & _NOT_SLICES
    ]
    if any("MOSAIC" in words(frame) for frame in scans):
        raise InputError("it tiles whole volumes into single pictures. Convert it to NIfTI with dcm2niix.")
    if not scans:
        raise InputError("it holds only scouts, projections or pictures without a position. Give the scan itself.")
    return scans


def by_position(frames: Sequence[Frame]) -> list[list[Frame]]:
    """The repeats of each slice, along the normal. Every slice must have as many as the others."""
    steps = np.array([frame.steps for frame in frames])
    if np.ptp(steps, axis=0).max() > 0.01 or len({(f.dataset.Rows, f.dataset.Columns) for f in frames}) > 1:
        raise InputError("its slices differ in orientation or size. Give one stack.")
    depths = np.array([frame.origin for frame in frames]) @ frames[0].normal
    order = np.argsort(depths, kind="stable")
    starts = np.flatnonzero(np.diff(depths[order]) > SAME_POSITION_MM) + 1
    slices = [[frames[index] for index in same] for same in np.split(order, starts)]
    short = min(slices, key=len)
    if len(short) < (most := max(map(len, slices))):
        raise InputError(
            f"images are missing: the position of slice {short[0].number} has {len(short)}, and others have {most}. "
            "Export the series again."
        )
    return slices


def stack(frames: Sequence[Frame], name: str, *, is_map: bool = False) -> Volume:
    """One frame at each position, as a volume that decodes each slice when it is first read."""
    first = frames[0]
    frames, _, gaps = order_frames(frames, first.normal)
    if gaps:
        raise InputError(f"slices are missing: {'; '.join(gaps)}. Export the series again.")
    if len(frames) < 2:
        raise InputError("it is a single slice. Give the folder of the whole series.")
    check_size(len(frames), first.dataset.Rows, first.dataset.Columns)
    origins = np.array([frame.origin for frame in frames])
    step = (origins[-1] - origins[0]) / (len(frames) - 1)
    if np.abs(origins - np.linspace(origins[0], origins[-1], len(frames))).max() > 0.25 * np.linalg.norm(step):
        raise InputError("its slices are unevenly spaced, so some may be missing. Export the series again.")
    affine = np.eye(4)
    affine[:3] = np.column_stack([*np.asarray(first.steps), step, origins[0]])

    @lru_cache(len(frames))
    def decoded(frame: Frame) -> np.ndarray:
        with reading(frame.path):
            return signal(frame, is_map=is_map)

    def read(region: Region) -> np.ndarray:
        return np.stack([decoded(frame)[region[1:]] for frame in frames[region[0]]], dtype=np.float32)

    numbers = tuple(frame.number for frame in frames if frame.number is not None)
    return Volume(
        read,
        (first.dataset.Columns, first.dataset.Rows, len(frames)),
        affine,
        name,
        numbers=numbers if len(set(numbers)) == len(frames) else (),
        exam=(str(first.dataset.get("PatientID", "")), str(first.dataset.get("StudyInstanceUID", ""))),
        vendor=str(first.dataset.get("Manufacturer", "")),
        uid=str(frames[len(frames) // 2].dataset.get("SOPInstanceUID", "")),
        other_body_part=other_body_part(first.dataset),
    )
