"""What a DICOM header says was scanned."""

import re

from pydicom import Dataset

ELSEWHERE = {"HEAD", "BRAIN", "SKULL", "NECK", "SPINE", "KNEE", "EXTREMITY"}
ELSEWHERE |= {"ABDOMEN", "ABD", "ABDO", "LIVER", "PELVIS"}
_ON_MRI = re.compile("PROSTATE|UTERUS|CERVIX|RECTUM|KIDNEY|PANCREAS|HEART|[CTL]SPINE|SHOULDER|HIP|ANKLE|FOOT|WRIST")
_BREAST = re.compile(r"BREAST|MAMM|MAMA|BRUST|BORST|SEIN|VIBRANT")
_DESCRIPTIONS = ("SeriesDescription", "ProtocolName", "StudyDescription", "ReceiveCoilName")


def other_body_part(dataset: Dataset) -> str:
    """An MRI's BodyPartExamined, if that is clearly not the breast. It is often a default, so any other sign wins."""
    part = str(dataset.get("BodyPartExamined", "")).strip().upper()
    described = " ".join(str(dataset.get(keyword, "")) for keyword in _DESCRIPTIONS).upper()
    return part if (part in ELSEWHERE or _ON_MRI.fullmatch(part)) and not _BREAST.search(described) else ""
