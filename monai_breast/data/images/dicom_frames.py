"""One frame of a DICOM file: where it lies and what its values mean."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.pixels import pixel_array

from monai_breast.data.images.image import AIR_HU


@dataclass(frozen=True, eq=False)
class Frame:
    """A classic file's only frame, or one of an enhanced file's."""

    path: Path
    dataset: Dataset
    index: int

    def group(self, group: str) -> Dataset | None:
        """The item of a functional group that applies to this frame. A classic file may have one at its top level."""
        for name, item in (("PerFrameFunctionalGroupsSequence", self.index), ("SharedFunctionalGroupsSequence", 0)):
            if (groups := self.dataset.get(name)) and (holder := groups[item].get(group)):
                return holder[0]
        return (self.dataset.get(group) or [None])[0]

    def value(self, group: str, keyword: str) -> Any:
        """An attribute of this frame, from its functional group if the file is enhanced."""
        holder = self.group(group)
        return (self.dataset if holder is None else holder).get(keyword)

    @cached_property
    def origin(self) -> np.ndarray | None:
        position = self.value("PlanePositionSequence", "ImagePositionPatient")
        return np.array(position, dtype=float) if position else None

    @cached_property
    def steps(self) -> np.ndarray | None:
        """The LPS step to the next column and to the next row, shape (2, 3)."""
        cosines = self.value("PlaneOrientationSequence", "ImageOrientationPatient")
        if not cosines or not any(cosines):
            return None
        between_rows, between_columns = self.value("PixelMeasuresSequence", "PixelSpacing") or (1, 1)
        return np.array(cosines, dtype=float).reshape(2, 3) * [[float(between_columns)], [float(between_rows)]]

    @property
    def normal(self) -> np.ndarray:
        normal = np.cross(*np.asarray(self.steps))
        return normal / np.linalg.norm(normal)

    @property
    def placed(self) -> bool:
        return self.origin is not None and self.steps is not None

    @cached_property
    def number(self) -> int | None:
        if frame_count(self.dataset) > 1:
            return self.index + 1
        number = self.dataset.get("InstanceNumber")
        return None if number in (None, "") else int(number)

    @cached_property
    def hounsfield(self) -> bool:
        # An 8-bit or colour file is a screen capture, whatever tags it inherited.
        return (
            self.dataset.get("Modality") == "CT" and self.dataset.SamplesPerPixel == 1 and self.dataset.BitsStored > 8
        )

    def pixels(self) -> np.ndarray:
        """Hounsfield units for CT, with padding as air. Otherwise what a viewer shows, from 0 to 255."""
        stored = pixel_array(self.dataset, index=self.index)
        padded = self._padding(stored)
        if not self.hounsfield:
            values = self._displayed(stored, padded)
            values[padded] = 0
            return values
        slope, intercept = (
            self.value("PixelValueTransformationSequence", f"Rescale{n}") for n in ("Slope", "Intercept")
        )
        values = stored * np.float32(slope or 1) + np.float32(intercept or 0)
        if padded.any():  # some scanners declare a value that real tissue has too
            values[padded & ((values < -900) | (values > 3000))] = AIR_HU
        return np.maximum(values, AIR_HU, out=values)

    def _padding(self, stored: np.ndarray) -> np.ndarray:
        padding = [self.dataset.get(keyword) for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
        if not isinstance(padding[0], int) or stored.ndim == 3:
            return np.zeros(stored.shape[:2], dtype=bool)
        # Vendors write the value signed or unsigned, whichever the pixels are.
        limits = np.array([limit for limit in padding if limit is not None]).astype(stored.dtype)
        return (stored >= limits.min()) & (stored <= limits.max())

    def _displayed(self, stored: np.ndarray, padded: np.ndarray) -> np.ndarray:
        if stored.ndim == 3:
            return stored.mean(axis=-1, dtype=np.float32)
        import highdicom  # slow to import, and CT does without

        _mend_display_tags(self.dataset)
        image = highdicom.Image.from_dataset(self.dataset)
        if self.dataset.PhotometricInterpretation == "PALETTE COLOR":
            colours = image.get_frame(self.index + 1, dtype=np.float32, apply_icc_profile=False).mean(axis=-1)
            return colours / 2 ** (self.dataset.RedPaletteColorLookupTableDescriptor[2] - 8)
        windowed = any(self.value("FrameVOILUTSequence", keyword) for keyword in ("WindowWidth", "VOILUTSequence"))
        values = image.get_frame(
            self.index + 1, dtype=np.float32, apply_voi_transform=windowed, voi_output_range=(0.0, 255.0)
        )
        if windowed or self.dataset.BitsStored <= 8 or padded.all():
            return values
        shown = values[~padded]
        return (values - shown.min()) * np.float32(255 / max(np.ptp(shown), 1))


def _mend_display_tags(dataset: Dataset) -> None:
    """Rewrite what vendors store and highdicom would refuse or misread."""
    if dataset.PhotometricInterpretation == "MONOCHROME1":
        dataset.PresentationLUTShape = "INVERSE"  # any other value, even an empty one, would cancel the inversion
    if not dataset.get("VOILUTSequence"):
        dataset.pop("VOILUTSequence", None)
    for table in dataset.get("VOILUTSequence", ()):
        if table.LUTDescriptor[2] > 8:  # mammography allows 10 to 16 bits, all stored in 16
            table.LUTDescriptor = [*table.LUTDescriptor[:2], 16]


def frame_count(dataset: Dataset) -> int:
    return int(dataset.get("NumberOfFrames") or 1)
