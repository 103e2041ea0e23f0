"""Which of an exam's series a bundle reads. An exam is its rows of the index."""

from collections.abc import Sequence

from monai_breast.errors import InputError

Row = dict[str, str]
NEEDED_ROLES = {"baa_mil": ("chest_ct",), "cem": ("recombined",), "cbm": ("dce", "dce_phase")}


class Unjoined(InputError):
    """Its arguments are `unmatched` or `ambiguous`, and the reason."""


def first_choices(exam: Sequence[Row], role: str) -> list[Row]:
    own = [one for one in exam if one["role"] == role]
    return [one for one in own if not one["secondchoice"]] or own


def only(exam: Sequence[Row], role: str) -> str:
    if len(own := first_choices(exam, role)) != 1:
        raise Unjoined(
            "ambiguous" if own else "unmatched",
            f"the exam has {len(own)} series with the role {role}. Leave that role to one.",
        )
    return own[0]["path"]


def mri_series(exam: Sequence[Row], notes: list[str]) -> Row:
    """The cells `dce`, `t2`, `dwi` and `adc`. One of the last three that is ambiguous stays blank, with a note."""
    phases = sorted((one for one in exam if one["role"] == "dce_phase"), key=lambda one: one["phase"].zfill(9))
    if len({one["phase"] for one in phases}) < len(phases) or (phases and any(one["role"] == "dce" for one in exam)):
        raise Unjoined("ambiguous", "the exam has several DCE scans. Set the others' role to 'other'.")
    cells = {"dce": ";".join(one["path"] for one in phases) or only(exam, "dce")}
    for role in ("t2", "dwi", "adc"):
        try:
            cells[role] = only(exam, role) if first_choices(exam, role) else ""
        except Unjoined as error:
            notes.append(f"its {role} is left blank, since {error.args[1]}")
    return cells
