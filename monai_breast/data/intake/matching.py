"""Which patient and exam of an index a row of a label sheet means."""

import re
from collections.abc import Sequence

import pandas as pd

from monai_breast.data.grouping import grouped
from monai_breast.data.intake.selection import NEEDED_ROLES, Row, Unjoined
from monai_breast.data.sheets import plain_name
from monai_breast.errors import InputError

_EXCEL_EPOCH = "1899-12-30"


def _loose(one: str) -> tuple[str, ...]:
    """Its words and numbers, kept apart: `12-3` is not `1-23`."""
    return tuple(part.lstrip("0") for part in re.findall(r"\d+|[^\W\d_]+", one.casefold()))


def matched_ids(typed: set[str], exported: set[str]) -> dict[str, str]:
    """Equal ids; and else those that differ in case, punctuation or leading zeros, if no other could be meant."""
    alike = {_loose(own[0]): own for own in grouped(exported, _loose)}
    ids = {one: one for one in typed & exported if one}
    for own in grouped(typed, _loose):
        spellings = {plain_name(one) for one in own}
        if _loose(own[0]) and len(spellings) == 1 and len(candidates := alike.get(_loose(own[0]), [])) == 1:
            ids |= dict.fromkeys(own, candidates[0])
    return ids


def matched_exam(bundle: str, series: Sequence[Row], cells: Row) -> list[Row]:
    exams = [
        own
        for own in grouped(series, lambda one: one["studyuid"])
        if any(one["role"] in NEEDED_ROLES[bundle] for one in own)
    ]
    if not exams:
        raise Unjoined("unmatched", f"she has no series with the role {' or '.join(NEEDED_ROLES[bundle])}.")
    dates = ", ".join(sorted(own[0]["studydate"] or "no date" for own in exams))
    if "accession" in cells and any(own[0]["accession"] for own in exams):
        exams = [own for own in exams if _loose(own[0]["accession"]) == _loose(cells["accession"])]
    if "study_date" in cells:
        exams = [own for own in exams if own[0]["studydate"] in _readings(cells["study_date"])]
    if len(exams) != 1:
        kind, fault = (
            ("ambiguous", f"{len(exams)} of her exams fit") if exams else ("unmatched", "none of her exams fits")
        )
        raise Unjoined(kind, f"{fault} ({dates}). Give the right one's study_date or accession.")
    return exams[0]


def _readings(cell: str) -> set[str]:
    """Every day that a typed date can mean, as DICOM spells it. The patient's exams then decide."""
    if re.fullmatch(r"\d{5}", cell):
        days = [pd.to_datetime(int(cell), unit="D", origin=_EXCEL_EPOCH)]
    else:
        orders = (False,) if re.match(r"\d{4}", cell) else (False, True)
        days = [pd.to_datetime(cell, errors="coerce", dayfirst=first, format="mixed") for first in orders]
    if all(map(pd.isna, days)):
        raise InputError(f"study_date {cell!r} is not a date. Write it as 2024-01-31.")
    return {day.strftime("%Y%m%d") for day in days if not pd.isna(day)}
