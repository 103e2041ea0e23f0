"""Which mammograms were taken together, and of which breast each is."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pydicom import Dataset

from monai_breast.data.case_rows import Case, image_stem, only_entry
from monai_breast.data.files import files_under
from monai_breast.data.images.dicom import open_dicom, side_of, view_of
from monai_breast.data.images.image import reading
from monai_breast.errors import InputError

Exam = dict[int, str]  # by a case's index, its side
_SIDE_WORD = re.compile(r"(?<![a-z0-9])(left|right|l|r)(?=(cc|mlo)?(?![a-z0-9]))")
_VIEW_WORD = re.compile(r"(?<![a-z0-9])(cc|mlo)(?![a-z0-9])")
_VIEWS_OF_A_BREAST = 2


class Place(NamedTuple):
    exam: Hashable
    side: str | None
    view: str | None


def find_exams(cases: Sequence[Case]) -> list[Exam]:
    """Every case is in one. It is alone if its side is unknown, or if its breast's images may be of several visits."""
    places, members = list(map(place_of, cases)), defaultdict(list)
    for at, place in enumerate(places):
        members[place.exam if place.side else at].append(at)
    exams = []
    for indices in members.values():
        sides = Counter(places[at].side for at in indices)
        views = [(places[at].side, places[at].view) for at in indices if places[at].view]
        one_visit = max(sides.values()) <= _VIEWS_OF_A_BREAST and len(set(views)) == len(views)
        exams += [indices] if one_visit else [[at] for at in indices]
    return [{at: places[at].side or "" for at in indices} for indices in exams]


def place_of(case: Case) -> Place:
    """From the manifest, else the DICOM header, else the file's name."""
    if case.get("problems"):
        return Place(None, None, None)
    path = Path(only_entry(case["image"]))
    header, name = _header(path), image_stem(path.name).strip().lower()
    sides, sideless = [found[0][0].upper() for found in _SIDE_WORD.findall(name)], _SIDE_WORD.sub("_", name)
    views = [word.upper() for word in _VIEW_WORD.findall(sideless)]
    side = only_entry(case.get("side")) or side_of(header) or (sides[0] if len(sides) == 1 else None)
    view = only_entry(case.get("view")) or view_of(header) or (views[0] if len(views) == 1 else None)
    visit = only_entry(case.get("exam")) or header.get("StudyInstanceUID")
    if case.get("patient_id") or visit:
        return Place((case.get("patient_id") or header.get("PatientID"), visit), side, view)
    if len(sides) != 1:  # without an id, only a name that tells its side says whose image it is
        return Place(None, None, None)
    return Place((path.parent, *re.findall(r"[^\W_]+", _VIEW_WORD.sub("_", sideless))), side, view)


def _header(path: Path) -> Dataset:
    """Empty for a picture. A damaged file is left for the image's reader to report."""
    with suppress(InputError), reading(path):
        return open_dicom(next(files_under(path)), pixels=False) or Dataset()
    return Dataset()
