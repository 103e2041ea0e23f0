"""What a DICOM header says was scanned."""

import re

from pydicom import Dataset

ELSEWHERE = {"HEAD", "BRAIN", "SKULL", "NECK", "SPINE", "KNEE", "EXTREMITY"}
ELSEWHERE |= {"ABDOMEN", "ABD", "ABDO", "LIVER", "PELVIS"}
_MAY_HOLD_BREASTS = re.compile("CHEST|THORA|AXILL|BODY|UNKNOWN|UNDEFINED|OTHER|NONE|ANON")
_BREAST = re.compile(r"BREAST|MAMM|MAMA|BRUST|BORST|SEIN|VIBRANT")
_DESCRIPTIONS = ("SeriesDescription", "ProtocolName", "StudyDescription", "ReceiveCoilName")


def other_body_part(dataset: Dataset) -> str:
    """What an MRI's header names in place of the breast. Such a tag is often a default, so any word for breast wins."""
    part = str(dataset.get("BodyPartExamined") or "").strip().upper()
    if _BREAST.search(" ".join([part, *(str(dataset.get(keyword, "")) for keyword in _DESCRIPTIONS)]).upper()):
        return ""
    if part:
        return "" if _MAY_HOLD_BREASTS.search(part) else part
    return min(ELSEWHERE.intersection(re.findall("[A-Z]+", str(dataset.get("StudyDescription")).upper())), default="")
