"""Boxes given as voxel indices, which mean nothing until their convention is declared."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from monai_breast.data.boxes import Box
from monai_breast.data.images.volume import Volume
from monai_breast.data.sheets import plain_name, read_sheet
from monai_breast.errors import InputError

_PRESETS = {"duke": "1 inclusive instance"}
_IDS = ("case_id", "patient_id")
_COLUMN_SETS = (
    ("i_min", "j_min", "k_min", "i_max", "j_max", "k_max"),
    ("Start Column", "Start Row", "Start Slice", "End Column", "End Row", "End Slice"),
)


@dataclass(frozen=True)
class Convention:
    """How six indices `i0 j0 k0 i1 j1 k1` are meant; i is the column, j the row and k the slice.

    Attributes:
        first: The number of the first voxel, 0 or 1.
        inclusive: Whether the second corner lies inside the box.
        by_instance: Whether k is DICOM's InstanceNumber. Otherwise it is the place in a NIfTI or NRRD file, or along
            the normal of DICOM slices, as ITK-SNAP and 3D Slicer count.
    """

    first: int
    inclusive: bool
    by_instance: bool

    @classmethod
    def parse(cls, text: str) -> "Convention":
        words = " ".join(re.findall("[a-z]+|[0-9]+", text.lower().replace("based", "")))
        match = re.fullmatch("([01]) (inclusive|exclusive) (stack|instance)", _PRESETS.get(words, words))
        if not match:
            raise InputError(
                f"box_convention {text!r} is neither 'duke' nor three words such as '0 inclusive stack': "
                "0 or 1, inclusive or exclusive, and stack or instance."
            )
        return cls(int(match[1]), match[2] == "inclusive", match[3] == "instance")

    def box(self, indices: Sequence[float], volume: Volume) -> Box:
        corners = np.sort(np.reshape(indices, (2, 3)), axis=0) - [[0], [not self.inclusive]]
        if (corners != corners.round()).any() or (corners[1] < corners[0]).any():
            raise InputError(
                "the box's indices must be whole numbers that enclose a voxel. For mm, give no convention."
            )
        slices, corners = corners[:, 2].astype(int).tolist(), corners - self.first
        if self.by_instance:
            if not volume.numbers:
                raise InputError(f"{volume.name} has no InstanceNumbers, by which the box counts. Give its DICOM.")
            if not set(slices) <= set(volume.numbers):
                have = f"{min(volume.numbers)} to {max(volume.numbers)}"
                raise InputError(f"the box has slices {slices[0]} to {slices[1]}, and {volume.name} has {have}.")
            corners[:, 2] = [volume.numbers.index(number) for number in slices]
        if corners.min() < 0 or (corners >= volume.shape).any():
            shape = " x ".join(map(str, volume.shape))
            raise InputError(f"the box's indices lie outside {volume.name}, which is {shape}. Check box_convention.")
        return Box.from_indices(corners[0], corners[1], volume)


def table_indices(path: Path, case_id: str | None, patient_id: str | None) -> list[float]:
    """The six indices in a table's row for this case, or else for its patient."""
    rows = _table(path, path.stat().st_mtime_ns)
    found = rows.get(case_id or "") or rows.get(patient_id or "") or []
    if len(found) != 1:
        raise InputError(
            f"{path.name} has {len(found)} rows for this lesion. List each of a patient's lesions once, by case_id."
        )
    try:
        return [float(cell) for cell in found[0]]
    except ValueError:
        raise InputError(f"{path.name} has {found[0]} for this lesion, which are not six numbers.") from None


@lru_cache(4)
def _table(path: Path, _changed: int) -> dict[str, list[list[str]]]:
    sheet = read_sheet(path, [*_IDS, *(name for names in _COLUMN_SETS for name in names)])
    header = set(map(plain_name, sheet.header))
    key = next((plain_name(name) for name in _IDS if plain_name(name) in header), None)
    names = next((names for names in _COLUMN_SETS if header.issuperset(map(plain_name, names))), None)
    if key is None or names is None:
        either = " or ".join(", ".join(names) for names in _COLUMN_SETS)
        raise InputError(f"{path.name} needs the column case_id or patient_id, and the columns {either}.")
    rows: dict[str, list[list[str]]] = {}
    for record in sheet.records().values():
        rows.setdefault(record[key], []).append([record[plain_name(name)] for name in names])
    return rows
