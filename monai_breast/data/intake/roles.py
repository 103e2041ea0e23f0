"""What a series is, by its header, and the reason."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from monai_breast.data.grouping import grouped
from monai_breast.data.images.body_parts import ELSEWHERE
from monai_breast.data.images.dicom_frames import Frame
from monai_breast.data.images.image import AXIAL_COSINE
from monai_breast.data.images.mr_frames import described, words
from monai_breast.data.images.mr_phases import SUBTRACTED, find_phases, philips_subtractions, timing
from monai_breast.errors import InputError

ROLES = (
    "chest_ct",
    "t2",
    "dwi",
    "adc",
    "dce",
    "dce_phase",
    "subtraction",
    "t1",
    "low_energy",
    "recombined",
    "mammogram",
    "other",
)
_SCOUTS = {"LOCALIZER", "LOCALISER", "SCOUT", "TOPOGRAM", "SURVIEW", "SURVEY", "LOC", "CALIBRATION"}
_RENDERINGS = {"MIP", "PROJECTION", "VOLREN", "VRT"}
_PICTURES = {"SCREEN", "DOSE"}  # in ImageType only: a low-dose screening CT is a scan
_CHEST = {"CHEST", "THORAX", "THX", "LUNG", "LUNGS", "BREAST", "CAP", "WHOLEBODY", "WB", "MEDIASTINUM", "CTPA"}
_SHARP_KERNEL = re.compile(r"LUNG|BONE|EDGE|^(?:B[RLF]?|I|H)[6-9]\d|^BL5\d|^FC[35]\d|^Y[A-D]$|^[LDE]$")
_FAT_SUPPRESSED = {"FS", "SFS", "FATSAT", "STIR", "TIRM", "SPAIR", "SPIR", "IR", "WATER", "W", "SAT"}
_RECOMBINED = {"RECOMBINED", "SUBTRACTION", "SUBTRACTED", "SUB", "DES", "IODINE"}
# Not "sub-areolar", nor the French "des seins".
_NAMED_RECOMBINED = re.compile(
    r"RECOMB|SUBTRACT|IODINE|I-?VIEW|INSIGHT.?CEM|(?<![A-Z])(?:SUB|DES)[^A-Z]*(?:$|[LR]?(?:CC|ML)|[LR]\b|LEFT|RIGHT)"
)


class Role(NamedTuple):
    """`second_choice` marks a series to take only if the exam has no other of its role."""

    name: str
    reason: str
    second_choice: bool = False
    phase: int | None = None


def role_of(frame: Frame, b_values: Collection[float]) -> Role:
    """From one of its frames. `settle_exam` then tells T1 from DCE, and mammograms from low-energy images."""
    modality, told = frame.dataset.get("Modality"), words(frame) | described(frame)
    if modality not in ("CT", "MR", "MG") or "Rows" not in frame.dataset:
        return Role("other", f"modality {modality}" if "Rows" in frame.dataset else f"{modality} without an image")
    if modality == "MG":
        return _mammogram(frame, told)
    if found := told & (_SCOUTS | _RENDERINGS) | words(frame) & _PICTURES:
        return Role("other", f"its header says {min(found)}")
    if not frame.placed or frame.dataset.get("SamplesPerPixel", 1) > 1:
        return Role("other", "a picture, not a scan")
    return _ct(frame) if modality == "CT" else _mri(frame, told, b_values)


def _ct(frame: Frame) -> Role:
    dataset = frame.dataset
    if abs(frame.normal[2]) < AXIAL_COSINE:
        return Role("other", "CT that is not axial")
    kernel = frame.value("CTReconstructionSequence", "ConvolutionKernel")
    sharp = any(_SHARP_KERNEL.search(one) for one in re.findall("[A-Z0-9]+", str(kernel or "").upper()))
    elsewhere = None
    for keyword in ("SeriesDescription", "BodyPartExamined", "ProtocolName", "StudyDescription"):
        parts = set(re.findall("[A-Z]+", str(dataset.get(keyword, "")).upper()))
        if any(word.startswith("CHEST") for word in parts) or parts & _CHEST:
            return Role("chest_ct", f"axial CT, and its {keyword} names the chest{'; sharp kernel' * sharp}", sharp)
        if found := parts & ELSEWHERE:
            elsewhere = elsewhere or Role("other", f"CT, but its {keyword} says {min(found)}")
            if keyword == "SeriesDescription":  # the others name one part of a scan that may span several
                break
    return elsewhere or Role("chest_ct", f"axial CT that names no body part{'; sharp kernel' * sharp}", sharp)


def _mri(frame: Frame, told: set[str], b_values: Collection[float]) -> Role:
    repetition, echo, _ = timing(frame)
    weighted = max(b_values, default=0) > 0
    if len(b_values) < 2 and (told & {"EADC", "EXP", "EXPONENTIAL"} or words(frame) & {"FA", "CALC", "PE1", "SER"}):
        return Role("other", "a computed map")
    if (found := told & {"ADC", "DADC", "APPARENT"}) and len(b_values) < 2:
        return Role("adc", f"its header says {min(found)}")
    if weighted or told & {"DWI", "DIFF", "DIFFUSION", "TRACEW"}:
        return Role(
            "dwi", f"b-values {', '.join(f'{b:g}' for b in sorted(b_values))}" if b_values else "its header says so"
        )
    if found := told & SUBTRACTED:
        return Role("subtraction", f"its header says {min(found)}")
    inverted = float(frame.dataset.get("InversionTime") or 0) > 0 and repetition > 1500
    if (repetition > 1000 and echo >= 40) or inverted or (told & {"T2", "STIR", "TIRM"} and not 0 < repetition < 50):
        options = re.findall("[A-Z]+", str([frame.dataset.get(k) for k in ("ScanOptions", "ScanningSequence")]).upper())
        if found := words(frame) & {"FAT", "F"} | told & {"SILICONE", "SILICON", "SILIKON"}:
            return Role("other", f"T2, but its header says {min(found)}")
        suppressed = inverted or (bool(_FAT_SUPPRESSED & {*told, *options}) and not told & {"NO", "NON", "WITHOUT"})
        return Role(
            "t2", f"TR {repetition:g} and TE {echo:g} ms{'; no fat suppression' * (not suppressed)}", not suppressed
        )
    if repetition > 1000:
        return Role("other", f"MRI with TR {repetition:g} and TE {echo:g} ms")
    return Role("t1", f"TR {repetition:g} and TE {echo:g} ms, and no phases")


def _mammogram(frame: Frame, told: set[str]) -> Role:
    dataset = frame.dataset
    code = set(re.findall("[A-Z]+", str(dataset.get("AcquisitionDeviceProcessingCode", "")).upper()))
    if dataset.get("PresentationIntentType") == "FOR PROCESSING":
        return Role("other", "a raw mammogram, for processing")
    if told & {"TOMO", "TOMOSYNTHESIS", "GENERATED"} or int(dataset.get("NumberOfFrames") or 1) > 1:
        return Role("other", "tomosynthesis")
    if found := words(frame) & _RECOMBINED:
        return Role("recombined", f"its ImageType says {min(found)}")
    if {"LOW", "ENERGY"} <= words(frame) or {"LOW", "ENERGY"} <= told or "LE" in told:
        return Role("low_energy", "its header says low energy")
    if code & _RECOMBINED or _NAMED_RECOMBINED.search(str(dataset.get("SeriesDescription", "")).upper()):
        return Role("recombined", "its description says so")
    if {"HIGH", "ENERGY"} <= told or "HE" in told or float(dataset.get("KVP") or 0) >= 42:
        return Role("other", "a high-energy mammogram")
    return Role("mammogram", "a mammogram with no sign of contrast")


def settle_exam(roles: Mapping[int, Role], frames: Mapping[int, Sequence[Frame]]) -> dict[int, Role]:
    """The roles that depend on the rest of an exam. `frames` has each series' frames at one position."""
    settled = dict(roles)
    if any(role.name == "recombined" for role in roles.values()):
        beside = Role("low_energy", "a mammogram of an exam that has recombined images")
        settled |= {at: beside for at, role in roles.items() if role.name == "mammogram"}
    owners = {frame: at for at, role in roles.items() if role.name == "t1" for frame in frames[at]}
    settled |= {owners[frame]: Role("subtraction", "named after its source") for frame in philips_subtractions(owners)}
    # A scan of each breast is a DCE of its own.
    for same in grouped(owners, lambda frame: tuple(np.round(np.asarray(frame.origin) / 20))):
        try:
            phases, tags = find_phases(same)
        except InputError as error:
            unclear = Role("t1", f"perhaps DCE, but {str(error).split('. ')[0]}")
            settled |= {owners[frame]: unclear for frame in same}
            continue
        members = [owners[phase[0]] for phase in phases] * (len(phases) > 1)
        for at in set(members):
            number, order = members.index(at) + 1, f"ordered by {', '.join(tags)}"
            whole = Role("dce", f"{len(members)} phases, {order}")
            settled[at] = (
                whole
                if len(set(members)) == 1
                else Role("dce_phase", f"{number} of {len(members)}, {order}", phase=number)
            )
    return settled
