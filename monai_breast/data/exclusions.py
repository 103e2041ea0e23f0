"""Cases that a user leaves out, each with a reason."""

import unicodedata
from collections.abc import Mapping
from pathlib import Path

from monai_breast.data.files import unescaped
from monai_breast.data.sheets import read_sheet
from monai_breast.errors import refuse_all


def read_exclusions(path: Path, patients: Mapping[str, str | None]) -> dict[str, str]:
    """Reasons by case id, from a sheet of `reason` and `case_id` or `patient_id`. `patients` are by case id."""
    cases_of: dict[str | None, list[str]] = {}
    for case_id, patient in patients.items():
        cases_of.setdefault(patient, []).append(case_id)
    reasons, problems = dict[str, str](), []
    for row, record in read_sheet(path, ("case_id", "patient_id", "reason")).records().items():
        case, patient = (
            unicodedata.normalize("NFC", unescaped(record.get(name, ""))) for name in ("caseid", "patientid")
        )
        named = ([case] * (case in patients) if case else cases_of.get(patient, [])) if case or patient else []
        if not named:
            problems.append(f"row {row}: its case_id or patient_id, {case or patient!r}, is not in the manifest.")
        if not record.get("reason"):
            problems.append(f"row {row}: its reason is blank. Every exclusion needs one.")
        reasons |= dict.fromkeys(named, record.get("reason", ""))
    refuse_all(path.name, problems)
    return reasons
