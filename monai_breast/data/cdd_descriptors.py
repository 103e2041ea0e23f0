"""The descriptors in CDD-CESM's workbook, as a manifest's `concepts` cells."""

import re
from collections.abc import Mapping, Sequence

from monai_breast.data.sheets import plain_name

MASS_SHEET, NON_MASS_SHEET = "mass enhancement_description", "nonmass enhancement_description"
# By column, the patterns of its concepts, which allow for the workbook's spellings.
_GROUPS = {
    "Mass shape": {"shape.oval": "oval", "shape.round": "round", "shape.irregular": "irregular"},
    "Mass margin": {
        "margin.circumscribed": "circumscribed",
        "margin.irregular": "irregular",
        "margin.spiculated": "sp[ei]culated",
    },
    "Mass density/enhancement pattern": {
        "enhancement.homogeneous": "homogen",
        "enhancement.heterogeneous": "heterogen",
        "enhancement.rim": r"\b(rim|ring)\b",
        "enhancement.dark_internal_septations": "septation",
    },
}


def concepts_cell(masses: Sequence[Mapping[str, str]], *, non_mass: bool) -> str:
    """From an image's records in the sheet of masses. Without any, it has none of a mass's descriptors.

    Where several of a group are named, those stay unknown. Where a mass has none of them, the whole group does.
    """
    stated = []
    for column, patterns in _GROUPS.items():
        text = " ".join(mass.get(plain_name(column), "") for mass in masses).lower()
        named = [concept for concept, pattern in patterns.items() if re.search(pattern, text)]
        if len(named) == 1:
            stated += named
        elif named or not masses:
            stated += [f"no {concept}" for concept in patterns if concept not in named]
    return "; ".join([*stated, "non_mass.enhancement" if non_mass else "no non_mass.enhancement"])
