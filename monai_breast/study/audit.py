"""The checks on a cohort's images: what cannot be read, what is there twice, and what gives the label away."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import fisher_exact

from monai_breast.data.files import write_csv
from monai_breast.data.fingerprints import Fingerprints
from monai_breast.data.manifest import Case, describe_rows
from monai_breast.data.study_folder import StudyFolder
from monai_breast.errors import InputError, refuse_all
from monai_breast.reports.thumbnails import thumbnail
from monai_breast.study.threads import attempt, in_threads

_TELLS = {
    "searched": ("are whole volumes, and the rest chosen slices", "Choose slices for all, or for none."),
    "small_mask": ("have a mask that leaves out most of the breast", "Give masks of the breast, not of lesions."),
    "own_mask": ("have a mask of your own", "Give masks to both classes alike."),
    **{
        f"lacks_{name}": (f"have no {name}", "Complete them, or leave that input out with --sequences.")
        for name in ("t2", "dwi", "adc", "tic")
    },
    "lacks_delayed": ("have no delayed kinetics", "Complete them, or leave tic out with --sequences."),
}
_NOTES = {
    "doubts": "are doubtful, but not excluded; the preview shows them first.",
    "own_mask": "have masks of your own.",
    "unregistered": "have a sequence that could not be registered, and keeps the scanner's alignment.",
    "extracted": "take their concept labels from their report, by rules that no one has checked.",
    "flagged": "lost concept labels to a flag on their report or in the concept sheet.",
    "untimed": "have a DCE without timing, so its first phase after contrast counts as the early one.",
}
_SAME_LESION_MM = 3


@dataclass(frozen=True)
class Problem:
    """A fault that stops a study. `kind` names no one, so it can stand in a report as the reason for an exclusion."""

    row: int
    case_id: str
    kind: str
    text: str


@dataclass(frozen=True)
class Audit:
    """Of the cases that could be read, by case id: `traits` as `GROUP:N` columns, JPEG `thumbnails`, and `doubts`."""

    problems: list[Problem]
    note: str
    fingerprints: Fingerprints
    traits: pd.DataFrame
    thumbnails: dict[str, bytes]
    doubts: dict[str, list[str]]

    def refuse_problems(self) -> None:
        refuse_all("Images", [problem.text for problem in self.problems])

    def save(self, folder: StudyFolder) -> None:
        rows = self.traits.rename_axis("case_id").reset_index().to_dict("records")
        write_csv(folder.traits_path, list(rows[0]), rows)
        folder.write_thumbnails(self.thumbnails)
        self.fingerprints.save(folder.fingerprints_path)


def audit_images(cases: Sequence[Case], prepared: Callable[[int], Mapping[str, Any]], key: str = "image") -> Audit:
    """Prepare every case, given by its index, and keep only what the checks and the report need."""

    def facts(index: int) -> dict[str, Any]:
        one = prepared(index)
        flags = {name: bool(one.get(f"{key}_{name}")) for name in (*_TELLS, *_NOTES)}
        seen = {"thumbnail": thumbnail(one, key), "doubts": list(one.get(f"{key}_doubts", ())), "flags": flags}
        return (
            one[f"{key}_audit"]
            | seen
            | {"digests": one[f"{key}_digests"], "centre": one.get("facts", {}).get("centre")}
            | {"single": not one.get("facts") and len(one[f"{key}_audit"]["signatures"]) == 1}
        )

    problems, read = [], []
    found = in_threads(lambda index: attempt(lambda: facts(index)), len(cases), "Preparing images")
    for case, own in zip(cases, found, strict=True):
        if isinstance(own, InputError):
            problems += [Problem(case["rows"][0], case["case_id"], "unusable image or box", text) for text in own.args]
        else:
            # Copied in this thread. Small tensors that stay in a reader's heap would pin the freed images around them.
            own = deepcopy(own | {"signatures": own["signatures"].numpy()})
            read.append({name: case[name] for name in ("case_id", "patient_id", "label", "external", "rows")} | own)
    prints = _fingerprints(read)
    problems += [
        problem
        for pair, how in prints.shared_with(prints).items()
        for problem in _twice(read[max(pair)], read[min(pair)], how)
    ]
    flags = pd.DataFrame([one["flags"] | {name: one[name] for name in ("label", "external")} for one in read])
    problems = sorted(set(problems), key=lambda problem: (problem.row, problem.text))
    notes = [
        f"{flags[name].sum()} of {len(flags)} cases {text}"
        for name, text in _NOTES.items()
        if read and flags[name].any()
    ]
    traits = {
        one["case_id"]: {
            f"{group}:{n}": value for group, values in one["traits"].items() for n, value in enumerate(values)
        }
        for one in read
    }
    return Audit(
        problems + (_tells(flags[~flags["external"]]) if read else []),
        " ".join(notes),
        prints,
        pd.DataFrame.from_dict(traits, orient="index"),
        {one["case_id"]: one["thumbnail"] for one in read},
        {one["case_id"]: one["doubts"] for one in read},
    )


def _fingerprints(read: Sequence[Mapping[str, Any]]) -> Fingerprints:
    keys = [(key, at) for at, one in enumerate(read) for key in (*one["digests"], *one["uids"])]
    signatures = [(signature, at) for at, one in enumerate(read) for signature in one["signatures"]]
    ids = (np.array([one[name] for one in read], dtype=str) for name in ("case_id", "patient_id"))
    return Fingerprints(
        *ids, *(np.array([pair[side] for pair in pairs]) for pairs in (keys, signatures) for side in (0, 1))
    )


def _twice(one: Mapping[str, Any], other: Mapping[str, Any], how: str) -> list[Problem]:
    """One patient may have an image twice, as for two lesions, but not with two labels for one thing."""
    shared = [row for digest, row in one["digests"].items() if digest in other["digests"]]
    theirs = [other["digests"][digest] for digest in one["digests"] if digest in other["digests"]]
    row, where = (shared or one["rows"])[0], describe_rows(theirs[:1] or other["rows"])
    if one["patient_id"] != other["patient_id"]:
        cohorts = ", one of them external," * (one["external"] != other["external"])
        both = f"patients {one['patient_id']!r} and {other['patient_id']!r} ({where}){cohorts}"
        text = f"row {row}: {both} have {how}, which would leak. Correct or remove one."
        return [Problem(row, one["case_id"], "the same image as another patient", text)]
    apart = one["centre"] and np.linalg.norm(np.subtract(one["centre"], other["centre"])) > _SAME_LESION_MM
    if one["label"] != other["label"] and not apart and (how == "the same pixels" or one["single"]):
        text = f"row {row}: it has {how} as {where}, but another label. Correct or remove one."
        return [Problem(row, one["case_id"], "conflicting labels", text)]
    return []


def _tells(cases: pd.DataFrame) -> list[Problem]:
    """Treating the cancers apart is natural, and lets a network score perfectly without seeing any."""
    problems = []
    for name, (what, remedy) in _TELLS.items() if cases["label"].nunique() == 2 else ():
        counts = np.array([np.bincount(cases[name][cases["label"] == label], minlength=2) for label in (0, 1)])
        totals = counts.sum(axis=1)
        if np.ptp(counts[:, 1] / totals) > 0.2 and fisher_exact(counts).pvalue < 0.05:
            shares = f"{counts[1, 1]} of {totals[1]} malignant cases and {counts[0, 1]} of {totals[0]} others"
            problems.append(Problem(0, "", "", f"{shares} {what}. That alone gives the label away. {remedy}"))
    return problems
