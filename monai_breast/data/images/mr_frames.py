"""What a frame of MRI says about itself: its signal, kind, b-value and time."""

import re
import warnings

import numpy as np
from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.multival import MultiValue
from pydicom.pixels import pixel_array
from pydicom.tag import Tag
from pydicom.valuerep import TM

from monai_breast.data.images.dicom_frames import Frame

# Group, private creator, element and VR of GE, Siemens, Philips and United Imaging.
_PRIVATE_B_VALUES = (
    (0x0043, "GEMS_PARM_01", 0x39, "IS"),
    (0x0019, "SIEMENS MR HEADER", 0x0C, "IS"),
    (0x2001, "Philips Imaging DD 001", 0x03, "FL"),
    (0x0065, "Image Private Header", 0x09, "FD"),
)
_PHILIPS_SCALE = (0x2005, "Philips MR Imaging DD 001", 0x0E, "FL")
_GE_OFFSET = 10**9  # which GE adds to some b-values


def words(frame: Frame) -> set[str]:
    """Those of its ImageType or FrameType, in capitals."""
    kinds = frame.value("MRImageFrameTypeSequence", "FrameType") or frame.dataset.get("ImageType") or ()
    return set(re.findall("[A-Z0-9]+", str(kinds).upper()))


def described(frame: Frame) -> set[str]:
    """The words of its SeriesDescription, in capitals. GE names a subtraction as `(5/2/1)-(4/1/1)`."""
    text = str(frame.dataset.get("SeriesDescription", "")).upper()
    return {*re.findall("1ST|[A-Z]+", text), *re.findall("(?<![A-Z])T[12]", text), *["SUB"] * (")-(" in text)}


def signal(frame: Frame, *, is_map: bool = False) -> np.ndarray:
    """Values that can be compared between slices and series. A map, such as ADC, keeps its real-world scale."""
    slope, intercept = (frame.value("PixelValueTransformationSequence", f"Rescale{n}") for n in ("Slope", "Intercept"))
    slope, intercept = float(slope or 1), float(intercept or 0)
    if is_map:
        mapping = frame.group("RealWorldValueMappingSequence")
        if mapping and mapping.get("RealWorldValueSlope"):
            slope, intercept = mapping.RealWorldValueSlope, mapping.get("RealWorldValueIntercept") or 0
    elif scale := _private(frame, *_PHILIPS_SCALE):  # its rescaled values are for display, and vary by series
        slope, intercept = 1 / scale, intercept / (slope * scale)
    return pixel_array(frame.dataset, index=frame.index) * np.float32(slope) + np.float32(intercept)


def b_value(frame: Frame) -> float | None:
    """In s/mm², from the standard tag or else the vendor's."""
    if (standard := frame.value("MRDiffusionSequence", "DiffusionBValue")) is not None:
        return float(standard)
    for tag in _PRIVATE_B_VALUES:
        if (private := _private(frame, *tag)) is not None:
            return private % _GE_OFFSET
    if named := re.search(r"ep_b(\d+)", str(frame.dataset.get("SequenceName", ""))):
        return float(named[1])
    with warnings.catch_warnings(action="ignore"):  # the package calls itself experimental
        from nibabel.nicom import csareader
    try:
        header = csareader.get_csa_header(frame.dataset)
        return csareader.get_b_value(header) if header else None
    except (csareader.CSAError, ValueError, TypeError):  # anonymisers blank it
        return None


def _private(frame: Frame, group: int, creator: str, element: int, vr: str) -> float | None:
    """A private tag's first number. If an anonymiser has removed the creator, it is sought in its usual place."""
    dataset = frame.dataset
    blocks = {str(one.value).upper(): one.tag.element for one in dataset[Tag(group, 0x10) : Tag(group, 0x100)]}
    block = blocks.get(creator.upper()) if blocks else 0x10
    found = block and dataset.get(tag := Tag(group, block << 8 | element))
    if not found or found.value in (None, b"", ""):
        return None
    value = found.value
    if isinstance(value, bytes):  # an implicit-VR file does not say what its private tags hold
        value = convert_raw_data_element(RawDataElement(tag, vr, len(value), value, 0, False, True)).value
    return float(value[0] if isinstance(value, MultiValue | list) else value)


def clock(frame: Frame, keyword: str) -> float | None:
    """A time of day in seconds. Dates are ignored, since anonymisers change them."""
    text = frame.dataset.get(keyword)
    if keyword == "AcquisitionTime":
        stamp = frame.value("FrameContentSequence", "FrameAcquisitionDateTime")
        stamp = stamp or (not text and frame.dataset.get("AcquisitionDateTime"))
        text = re.split("[+-]", str(stamp)[8:])[0] if stamp else text
    try:
        time = TM(str(text or "").replace(":", ""))
    except ValueError:
        return None
    return None if time is None else 3600 * time.hour + 60 * time.minute + time.second + time.microsecond / 1e6
