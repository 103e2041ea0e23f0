"""From a case's files to its axial slices."""

import hashlib
import logging
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from monai.transforms import MapTransform

from monai_breast.data.images import Geometry, Image, read_image
from monai_breast.data.images.image import AIR_HU, AXIAL_COSINE
from monai_breast.data.layouts import LAYOUTS
from monai_breast.errors import InputError
from monai_breast.transforms.torso import SOFT_TISSUE_WINDOW, Torso, apply_window, find_torso
from monai_breast.transforms.upright import Upright

logger = logging.getLogger(__name__)
_CT_MODALITIES = (None, "", "CT", "OT", "SC")  # screen captures are "other"
_CELLS = LAYOUTS["baa_mil"].options
_MOST_CHOSEN = 7  # a stack no longer than the paper's bags was chosen by hand


@dataclass(frozen=True, eq=False)
class Slice:
    """One axial slice, as stored.

    Attributes:
        pixels: Shape (rows, columns), in Hounsfield units or grey levels from 0 to 255.
        upright: None if neither a header nor the manifest says which way the patient lies.
        number: As `Image.numbers`; for a case of several single images, the place among its rows.
        row: In the manifest.
        z: Millimetres towards the head, if known.
        pixel_area: In square millimetres, if known.
        searched: True if it comes from a whole volume, so that nobody vouches for a lesion being on it.
        skipped: The files that were left out of its series.
    """

    pixels: np.ndarray
    hounsfield: bool
    upright: Upright | None = None
    number: int = 1
    row: int = 0
    file: str = ""
    z: float | None = None
    pixel_area: float | None = None
    searched: bool = False
    skipped: tuple[tuple[str, str], ...] = ()
    vendor: str = ""
    uid: str = ""

    def grey(self, window: tuple[float, float] = SOFT_TISSUE_WINDOW) -> np.ndarray:
        """8-bit grey levels. A picture was windowed when it was exported, and stays as it is."""
        return apply_window(self.pixels, window) if self.hounsfield else self.pixels.astype(np.uint8)

    @cached_property
    def torso(self) -> Torso:
        return find_torso(self.grey())

    def digest(self) -> str:
        """Equal for equal pixels, whatever their file format and whichever way its header has them stored."""
        pixels = (self.upright or Upright()).apply(np.maximum(self.pixels, np.float32(AIR_HU), dtype=np.float32))
        return hashlib.sha256(pixels.data).hexdigest()


class LoadSlicesd(MapTransform):
    """Replace a case's paths, one for each manifest row, with a list of `Slice`.

    The case's `slices`, `series`, `anterior` and `rows` lists are used if present. Beside a lone path, they are cells.
    """

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        case = dict(data)
        for key in self.key_iterator(case):
            lone = isinstance(case[key], str | Path)
            paths, given = ([case[key]], _as_row(case)) if lone else (case[key], case)
            options = [given.get(name) or [None] * len(paths) for name in ("rows", *_CELLS)]
            groups, problems = [], []
            for place, (path, row, *choices) in enumerate(zip(paths, *options, strict=True), start=1):
                try:
                    groups.append(_load(Path(path), row or place, *choices))
                except InputError as error:
                    problems.append(f"row {row or place}: {error}")
            if problems:
                raise InputError(*problems)
            slices = [one for group in groups for one in group]
            if len(groups) > 1 and len(slices) == len(groups) and not any(options[1]):
                slices = [replace(one, number=place) for place, one in enumerate(slices, start=1)]
            case[key] = slices
        return case


def _as_row(case: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
    cells: dict[Hashable, Any] = {name: [read(str(case[name]))] for name, read in _CELLS.items() if case.get(name)}
    return {"rows": case.get("rows"), **cells}


def _load(path: Path, row: int, chosen: Sequence[int] | None, series: str | None, anterior: str | None) -> list[Slice]:
    image = _axial(read_image(path, series=series, allow_gaps=bool(chosen)))
    if image.modality not in _CT_MODALITIES:
        raise InputError(f"{path.name} has modality {image.modality}, not CT.")
    if image.skipped:  # by reason alone, since file names can hold a patient's name
        reasons = Counter(reason for _, reason in image.skipped)
        logger.info("Row %d: left out %s.", row, ", ".join(f"{count} x {reason}" for reason, count in reasons.items()))
    pixels, geometry = image.pixels, image.geometry
    low, high = pixels.min(), pixels.max()
    if low == high:
        raise InputError(f"{path.name} is blank. Export it again.")
    if not image.hounsfield and (low < 0 or not 32 <= high < 256):
        raise InputError(
            f"{path.name} runs from {low:.4g} to {high:.4g}, which is neither Hounsfield units "
            "(air is -1000) nor grey levels from 0 to 255. Export it again from DICOM."
        )
    upright = Upright.from_header(geometry.column_step, geometry.row_step) if geometry else None
    if anterior and (upright is None or upright.anterior != anterior):
        upright = Upright.from_edge(anterior)
    return [
        Slice(
            pixels[index],
            image.hounsfield,
            upright,
            number=image.numbers[index],
            row=row,
            file=image.files[index].name,
            z=float(geometry.origins[index, 2]) if geometry else None,
            pixel_area=float(np.linalg.norm(np.cross(geometry.column_step, geometry.row_step))) if geometry else None,
            searched=len(pixels) > _MOST_CHOSEN and not chosen,
            skipped=image.skipped,
            vendor=image.vendor,
            uid=image.uids[index] if image.uids else "",
        )
        for index in _indices(image, chosen)
    ]


def _indices(image: Image, chosen: Sequence[int] | None) -> list[int]:
    if not chosen or (len(image.numbers) == 1 and len(chosen) == 1):
        return list(range(len(image.numbers)))
    if image.numbers_ambiguous:
        raise InputError("the series' InstanceNumbers repeat or are missing, so list the chosen files one a row.")
    if missing := sorted(set(chosen) - set(image.numbers)):
        raise InputError(
            f"there is no slice {', '.join(map(str, missing[:10]))}. Its slices are {min(image.numbers)} to "
            f"{max(image.numbers)}: InstanceNumbers in a DICOM series, and counted from 1 in other volumes."
        )
    return [index for index, number in enumerate(image.numbers) if number in chosen]


def _axial(image: Image) -> Image:
    """NIfTI and NRRD may store any axis as slices. DICOM that is not axial is a reformat or a scout."""
    geometry = image.geometry
    if geometry is None or abs(geometry.normal[2]) > AXIAL_COSINE:
        return image
    if image.modality is not None or len(image.pixels) == 1:
        raise InputError(f"{image.files[0].name} is not axial. Give the axial series.")
    steps = np.array([geometry.origins[1] - geometry.origins[0], geometry.row_step, geometry.column_step])
    axis = int(np.argmax(np.abs(steps[:, 2]) / np.linalg.norm(steps, axis=1)))
    pixels = np.moveaxis(image.pixels, axis, 0)
    row_step, column_step = np.delete(steps, axis, axis=0)
    origins = geometry.origins[0] + np.outer(range(len(pixels)), steps[axis])
    return replace(
        image,
        pixels=pixels,
        numbers=tuple(range(1, len(pixels) + 1)),
        files=image.files[:1] * len(pixels),
        geometry=Geometry(column_step, row_step, origins),
    )
