"""The cohort in counts, by group and label."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from monai_breast.data.manifest import Manifest

_MAX_CATEGORIES = 12
_MISSING = ("", "na", "n/a", "nan", "-")


def cohort_table(cohort: Manifest) -> dict[str, Any]:
    """`columns` and `rows` of text. Covariates appear only as counts or quartiles."""
    cases = pd.DataFrame(cohort.cases).set_index("case_id")
    groups = {
        f"{'External ' * bool(external)}{('non-malignant', 'malignant')[label]}".capitalize(): group
        for (external, label), group in cases.groupby(["external", "label"])
    }
    rows = [
        ["Patients", *(str(group["patient_id"].nunique()) for group in groups.values())],
        ["Cases", *(str(len(group)) for group in groups.values())],
    ]
    for name, by_case in cohort.covariates.items():
        rows += _covariate_rows(name, pd.Series(by_case), [group.index for group in groups.values()])
    return {"columns": list(groups), "rows": rows}


def _covariate_rows(name: str, text: pd.Series, groups: Sequence[pd.Index]) -> list[list[str]]:
    known = ~text.str.lower().isin(_MISSING)
    numbers = pd.to_numeric(text.str.replace(",", "."), errors="coerce")
    values = sorted(set(text[known]))
    if numbers.nunique() > 6 and numbers[known].notna().mean() > 0.7:
        known = numbers.notna()  # a word among numbers, such as "unknown", counts as missing
        quartiles = (numbers[group].quantile([0.5, 0.25, 0.75]) for group in groups)
        rows = [[f"{name}, median (quartiles)", *("{:.4g} ({:.4g} to {:.4g})".format(*three) for three in quartiles)]]
    elif len(values) > _MAX_CATEGORIES:
        rows = [[f"{name}, distinct values", *(str(text[group][known].nunique()) for group in groups)]]
    else:
        rows = [[f"{name}: {value}", *(str((text[group] == value).sum()) for group in groups)] for value in values]
    if not known.all():
        rows.append([f"{name}: missing", *(str((~known[group]).sum()) for group in groups)])
    return rows
