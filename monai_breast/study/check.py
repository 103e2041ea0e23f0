"""`monai-breast check`: all that would stop a study, the shortcuts that would flatter it, and a contact sheet."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from monai_breast.data.files import write_csv
from monai_breast.data.manifest import Manifest
from monai_breast.errors import InputError
from monai_breast.reports.case_facts import TECHNICAL, above_chance, shortcut_aurocs
from monai_breast.reports.contact_sheet import TITLE, write_contact_sheet
from monai_breast.reports.pages import page_folder
from monai_breast.reports.tables import estimate_cell
from monai_breast.stats.shortcuts import patient_splits
from monai_breast.study.arms import first_arm
from monai_breast.study.audit import Problem, audit_images
from monai_breast.study.sample_fit import sample_fitted
from monai_breast.study.threads import attempt

STRONG_SHORTCUT = 0.7  # the lower end of its AUROC's interval


@dataclass(frozen=True)
class Checked:
    """Lines for the user. `problems` would stop a study; `shortcuts` would make its result doubtful."""

    summary: list[str]
    problems: list[str]
    shortcuts: list[str]


def check(bundle: str, manifest: Path, output: Path, overlays: Sequence[Path], overrides: Mapping[str, Any]) -> Checked:
    """Write `index.html`, `problems.csv`, `suggested_exclusions.csv` and `shortcuts.csv`."""
    with page_folder(output, TITLE, ("problems.csv", "suggested_exclusions.csv", "shortcuts.csv")):
        return _check(bundle, manifest, output, overlays, overrides)


def _check(
    bundle: str, manifest: Path, output: Path, overlays: Sequence[Path], overrides: Mapping[str, Any]
) -> Checked:
    suggested = output / "suggested_exclusions.csv"
    if Path(str(overrides.get("exclusions"))).resolve() == suggested.resolve():
        raise InputError(f"Each check replaces {suggested}. Copy it elsewhere, and give the copy as --exclusions.")
    arm = first_arm(bundle, overlays, {**overrides, "manifest": str(manifest.absolute())})
    parser = arm.parser()
    parser["cohort::strict"] = False
    listed: Manifest = parser.get_parsed_content("cohort")
    owners = {row: case["case_id"] for case in listed.cases for row in case["rows"]}
    problems = [Problem(row, owners.get(row, ""), "fault in the sheet", text) for row, text in listed.problems]
    # A case with a bad label still has images to check.
    cases = [case for case in listed.cases if not case.get("unreadable")]
    steps = arm.parser(fitted=sample_fitted(arm, cases)).get_parsed_content("validate::preprocessing")
    audit = audit_images(cases, lambda index: steps(cases[index]))
    known = {problem.row for problem in problems if "leak" in problem.text}
    problems += [one for one in audit.problems if not (one.row in known and "leak" in one.text)]

    usable = replace(listed, cases=[c for c in cases if c["case_id"] in audit.thumbnails and c["label"] is not None])
    labelled = replace(listed, cases=[case for case in listed.cases if case["label"] is not None])
    if isinstance(fault := attempt(lambda: arm.parser(cohort=labelled).get_parsed_content("folds")), InputError):
        problems += [Problem(0, "", "", text) for text in fault.args]
    problems.sort(key=lambda problem: problem.row)
    aurocs = {}
    if internal := [row for row, case in zip(usable.table(), usable.cases, strict=True) if not case["external"]]:
        context, seed = pd.DataFrame(internal).join(audit.traits, on="case_id"), arm.settings["seed"]
        aurocs = shortcut_aurocs(context, patient_splits(context, seed), seed)
    strong = [name for name in above_chance(aurocs, STRONG_SHORTCUT) if name in TECHNICAL]
    lines = {name: "{} alone: AUROC {} {}".format(name, *estimate_cell(one)) for name, one in aurocs.items()}

    write_contact_sheet(
        output, listed, audit.thumbnails, audit.doubts, problems=problems, aurocs=aurocs, strong=strong, note=audit.note
    )
    write_csv(output / "problems.csv", ["row", "case_id", "kind", "text"], map(vars, problems))
    reasons = {problem.case_id: problem.kind for problem in problems[::-1] if problem.case_id}
    write_csv(
        suggested,
        ["case_id", "reason"],
        ({"case_id": c, "reason": r} for c, r in sorted(reasons.items())),
    )
    write_csv(
        output / "shortcuts.csv",
        ["shortcut", "value", "low", "high"],
        ({"shortcut": n} | one.interval() for n, one in aurocs.items()),
    )
    patients = len({case["patient_id"] for case in listed.cases})
    counted = f"{len(listed.cases)} cases of {patients} patients; {len(listed.excluded)} excluded."
    remedy = "A network can score by this alone. Prepare both classes alike, or balance them."
    return Checked(
        [counted, *filter(None, [audit.note]), *(f"Shortcut from {line}" for line in lines.values())],
        [problem.text for problem in problems],
        [f"shortcut from {lines[name]}. {remedy}" for name in strong],
    )
