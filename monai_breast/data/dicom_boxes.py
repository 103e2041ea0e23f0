"""Lesions' boxes from a DICOM segmentation (SEG), or from the regions in a structured report (SR)."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydicom import Dataset

from monai_breast.data.boxes import Box, box_around
from monai_breast.data.images.dicom import open_dicom
from monai_breast.data.images.dicom_frames import Frame, frame_count
from monai_breast.data.images.dicom_order import SAME_POSITION_MM
from monai_breast.data.images.image import check_size, reading
from monai_breast.data.images.volume import Volume
from monai_breast.errors import InputError

FindImage = Callable[[str], Dataset | None]  # by SOPInstanceUID
_LESION = re.compile(r"lesion|tumou?r|\bmass\b|cancer|carcinoma|neoplasm|abnormal|altered", re.IGNORECASE)
_MEASUREMENT_GROUP = "125007"
_FLAT_MM = 0.5


class Drawn(NamedTuple):
    """A box, the FrameOfReferenceUID that it is in, and any doubt about it."""

    box: Box
    frame_of_reference: str
    doubt: str = ""


def dicom_boxes(path: Path, find_image: FindImage, *, lesions_only: bool) -> list[Drawn]:
    """One for each segment or measurement group. With `lesions_only`, segments of tissue or organs do not count."""
    with reading(path):
        dataset = open_dicom(path)
        if dataset is None or dataset.get("Modality") not in ("SEG", "SR"):
            raise InputError("it is none of markups (.mrk.json), a DICOM SEG and a DICOM SR.")
        if dataset.Modality == "SEG":
            return list(_segments(dataset, lesions_only))
        groups = [item for item in _items(dataset) if _concept(item) == _MEASUREMENT_GROUP] or [dataset]
        return [drawn for group in groups if (drawn := _region(group, find_image))]


def _segments(dataset: Dataset, lesions_only: bool) -> Iterator[Drawn]:
    check_size(dataset.NumberOfFrames, dataset.Rows, dataset.Columns)
    for segment in dataset.SegmentSequence:
        coded = (segment.get(f"SegmentedProperty{part}CodeSequence") or () for part in ("Category", "Type"))
        names = [segment.get("SegmentLabel"), *(code.get("CodeMeaning") for codes in coded for code in codes)]
        if not segment.SegmentNumber or (lesions_only and not _LESION.search(str(names))):
            continue
        if box := _segment_box(dataset, segment.SegmentNumber):
            yield Drawn(box, dataset.FrameOfReferenceUID)


def _segment_box(dataset: Dataset, number: int) -> Box | None:
    """Frame by frame, since highdicom needs the segment to be a dimension, which it is not in TCIA's files."""
    frames: list[Any] = [Frame(Path(), dataset, index) for index in range(frame_count(dataset))]
    pixels = dataset.pixel_array.reshape(len(frames), dataset.Rows, dataset.Columns)
    if dataset.SegmentationType == "LABELMAP":
        inside = pixels == number
    else:
        own = [
            one.value("SegmentIdentificationSequence", "ReferencedSegmentNumber") in (number, None) for one in frames
        ]
        inside = (pixels > pixels.max() / 2) & np.array(own)[:, None, None]
    if not inside.any():
        return None
    normal = frames[0].normal
    depths = np.array([one.origin @ normal for one in frames])
    declared = [frames[0].value("PixelMeasuresSequence", name) for name in ("SpacingBetweenSlices", "SliceThickness")]
    gaps = np.diff(np.sort(depths))
    step = min(gaps[gaps > SAME_POSITION_MM], default=0) or abs(float(declared[0] or declared[1]))
    slices = ((depths - depths.min()) / step).round().astype(int)
    check_size(slices.max() + 1, dataset.Rows, dataset.Columns)
    stacked, affine = np.zeros((slices.max() + 1, *pixels.shape[1:]), dtype=bool), np.eye(4)
    for at, one in zip(slices, inside, strict=True):
        stacked[at] |= one
    affine[:3] = np.column_stack([*frames[0].steps, normal * step, frames[depths.argmin()].origin])
    return box_around(stacked, Volume.of(stacked, affine))


def _items(item: Dataset) -> Iterator[Dataset]:
    for child in item.get("ContentSequence") or ():
        yield child
        yield from _items(child)


def _concept(item: Dataset) -> str | None:
    return (item.get("ConceptNameCodeSequence") or [Dataset()])[0].get("CodeValue")


def _region(group: Dataset, find_image: FindImage) -> Drawn | None:
    """Points and lines, such as a diameter, outline nothing."""
    shapes = [item for item in _items(group) if item.get("ValueType") in ("SCOORD", "SCOORD3D")]
    placed = [one for item in shapes if (one := _placed(item, find_image))]
    if not placed:
        return None
    box = Box.holding(np.concatenate([points for points, _, _ in placed]), placed[0][1])
    if (flat := box.size < _FLAT_MM).sum() > 1:
        return None
    doubt = "its region is drawn on one slice, so its depth is taken to be its width" * bool(flat.any())
    return Drawn(replace(box, size=np.where(flat, np.median(box.size), box.size)), placed[0][2], doubt)


def _placed(item: Dataset, find_image: FindImage) -> tuple[np.ndarray, np.ndarray, str] | None:
    """Positions on a shape's outline, the axes to measure it along, and its frame of reference."""
    points = _outline(item.GraphicType, np.reshape(item.GraphicData, (-1, 2 + (item.ValueType == "SCOORD3D"))))
    if len(points) < 3:
        return None
    if item.ValueType == "SCOORD3D":
        return points, _own_axes(points), item.ReferencedFrameOfReferenceUID
    image = next(child for child in _items(item) if child.get("ValueType") == "IMAGE").ReferencedSOPSequence[0]
    if (dataset := find_image(image.ReferencedSOPInstanceUID)) is None:
        raise InputError("its region is drawn on an image that is not in the study. Add that series.")
    frame = Frame(Path(), dataset, int(image.get("ReferencedFrameNumber") or 1) - 1)
    if frame.origin is None or frame.steps is None:
        raise InputError("its region is drawn on a picture that has no position. Draw it on the scan.")
    # SR counts from the corner of the first pixel, and the image's position is that pixel's centre.
    return frame.origin + (points - 0.5) @ frame.steps, _axes(*frame.steps), dataset.get("FrameOfReferenceUID", "")


def _outline(kind: str, points: np.ndarray) -> np.ndarray:
    """Round shapes are stored as a centre and a radius, or as the ends of their axes."""
    if kind == "CIRCLE":
        centre, radii = points[0], np.eye(2) * np.linalg.norm(points[1] - points[0])
    elif kind in ("ELLIPSE", "ELLIPSOID"):
        centre, radii = points.mean(axis=0), (points[::2] - points[1::2]) / 2
    else:
        return points
    directions = np.indices([21] * len(radii)).reshape(len(radii), -1).T - 10.0
    directions = directions[directions.any(axis=1)]
    return centre + directions / np.linalg.norm(directions, axis=1, keepdims=True) @ radii


def _own_axes(points: np.ndarray) -> np.ndarray:
    """A rectangle's sides, or the plane of another flat outline; else the patient's axes."""
    _, spread, directions = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    if spread[2] > _FLAT_MM / 10:
        return np.eye(3)
    rectangle = len(np.unique(points, axis=0)) == 4 and (points[1] != points[0]).any()
    first = points[1] - points[0] if rectangle else np.eye(3)[np.abs(directions[2]).argmin()]
    across = np.cross(directions[2], first)
    return _axes(np.cross(across, directions[2]), across)


def _axes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    axes = np.column_stack([first, second, np.cross(first, second)])
    return axes / np.linalg.norm(axes, axis=0)
