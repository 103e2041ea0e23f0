"""Which mammograms were taken together, and of which breast each is."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pydicom import Dataset

from monai_breast.data.case_rows import Case, image_stem, only_entry
from monai_breast.data.images.dicom import open_dicom, side_of, view_of
from monai_breast.data.images.dicom_frames import Frame
from monai_breast.data.images.image import reading
from monai_breast.data.intake.roles import role_of
from monai_breast.data.paths import files_under
from monai_breast.errors import InputError

Exam = dict[int, str]  # by a case's index, its side
_SIDE_WORD = re.compile(r"(?<![a-z])(left|right|lt?|rt?)(?=(cc|mlo)?(?![a-z0-9]))")
_VIEW_WORD = re.compile(r"(?<![a-z0-9])(cc|mlo)(?![a-z0-9])")
_LOW_ENERGY_WORD = re.compile(r"_[lr]_(dm|le)_(cc|mlo)")  # as in CDD-CESM
_WORD, _DATE = re.compile(r"[^\W_]+"), re.compile(r"(?<!\d)(?:19|20)\d\d(?:[-_.]?\d\d[-_.]?\d\d)?(?!\d)")
_VIEWS_OF_A_BREAST = 2


class Place(NamedTuple):
    exam: Hashable = None
    side: str | None = None
    view: str | None = None
    role: str = ""


def find_exams(cases: Sequence[Case]) -> list[Exam]:
    """Every case is in one. It is alone if its side is unknown, or if its breast's images may be of several visits."""
    places, members = list(map(place_of, cases)), defaultdict(list)
    for at, place in enumerate(places):
        members[(place.exam, place.role) if place.exam and place.side else at].append(at)
    exams = []
    for indices in members.values():
        sides = Counter(places[at].side for at in indices)
        views = [(places[at].side, places[at].view) for at in indices if places[at].view]
        one_visit = max(sides.values()) <= _VIEWS_OF_A_BREAST and len(set(views)) == len(views)
        exams += [indices] if one_visit else [[at] for at in indices]
    return [{at: places[at].side or "" for at in indices} for indices in exams]


def low_energy_cases(cases: Sequence[Case]) -> set[int]:
    """Their indices. In an exam that marks its recombined images, so is any that is not marked."""
    places = list(map(place_of, cases))
    marked = {place.exam for place in places if place.exam and place.role == "recombined"}
    roles = ["low_energy" if one.role == "mammogram" and one.exam in marked else one.role for one in places]
    return {at for at, role in enumerate(roles) if role == "low_energy"}


def place_of(case: Case) -> Place:
    """From the manifest, else the DICOM header, else the file's name. A case may also state its `role`."""
    if case.get("problems") or not only_entry(case.get("image")):
        return Place()
    path = Path(only_entry(case["image"]))
    header, name = _header(path), image_stem(path.name).strip().lower()
    sides, sideless = [found[0][0].upper() for found in _SIDE_WORD.findall(name)], _SIDE_WORD.sub("_", name)
    views = [word.upper() for word in _VIEW_WORD.findall(sideless)]
    side = only_entry(case.get("side")) or side_of(header) or (sides[0] if len(sides) == 1 else None)
    view = only_entry(case.get("view")) or view_of(header) or (views[0] if len(views) == 1 else None)
    role = "low_energy" if _LOW_ENERGY_WORD.search(name) else ""
    with suppress(InputError), reading(path):
        role = role or (role_of(Frame(path, header, 0), ()).name if header.get("Modality") == "MG" else "")

    study, named = header.get("StudyInstanceUID"), (path.parent, *_WORD.findall(_VIEW_WORD.sub("_", sideless)))
    # Without an id, only a name that tells its side says whose image it is.
    owner = study or (len(sides) == 1 and named)
    patient = case.get("patient_id") or (owner and (header.get("PatientID"), owner))
    visit = only_entry(case.get("exam")) or study or tuple(_DATE.findall(str(path)))
    return Place((patient, visit) if patient else None, side, view, case.get("role") or role)


def _header(path: Path) -> Dataset:
    """Empty for a picture. A damaged file is left for the image's reader to report."""
    with suppress(InputError), reading(path):
        return open_dicom(next(files_under(path)), pixels=False) or Dataset()
    return Dataset()
