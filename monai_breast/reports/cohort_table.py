"""The cohort in counts, by group and label, with the usual tests between the labels."""

from typing import Any

import pandas as pd

from monai_breast.data.manifest import Manifest
from monai_breast.reports.tables import p_text
from monai_breast.stats.covariates import MAX_CATEGORIES, as_numbers, compare_counts, compare_numbers, known_values

_CLASSES = ("non-malignant", "malignant")


def cohort_table(cohort: Manifest) -> dict[str, Any]:
    """`columns` and `rows` of text, and by row a list of `tests`, one for the internal cases and one for the external.

    Covariates appear only as counts or quartiles. One that is the same for all of each patient's cases is counted by
    patient, who is then malignant if any of her cases is: her images are not independent observations of her age.
    """
    cases = pd.DataFrame(cohort.cases).set_index("case_id")[["patient_id", "label", "external"]]
    keys = sorted(set(zip(cases["external"], cases["label"], strict=True)))
    groups = _groups(cases, keys)
    rows = [
        ["Patients", *(str(group["patient_id"].nunique()) for group in groups)],
        ["Cases", *(str(len(group)) for group in groups)],
    ]
    patients = cases.groupby("patient_id").agg({"label": "max", "external": "first"})
    if len(patients) < sum(group["patient_id"].nunique() for group in groups):
        rows.append(["Patients, by their worst case", *(str(len(group)) for group in _groups(patients, keys))])
    tests: dict[str, list[list[str]]] = {}
    for name, by_case in cohort.covariates.items():
        table = cases.assign(value=known_values(pd.Series(by_case)))
        numbers = as_numbers(table["value"].fillna(""))
        table = table if numbers is None else table.assign(value=numbers)
        by_patient = table.groupby("patient_id")
        if len(by_patient) < len(table) and by_patient["value"].nunique().max() <= 1:
            table, name = by_patient.agg({"label": "max", "external": "first", "value": "first"}), f"{name}, by patient"
        own = _covariate_rows(
            name, table["value"], [group["value"] for group in _groups(table, keys)], numbers is not None
        )
        if numbers is not None or table["value"].nunique() <= MAX_CATEGORIES:
            tests[own[0][0]] = [_test(part.dropna(), numbers is not None) for _, part in table.groupby("external")]
        rows += own
    columns = [f"{'External ' * bool(external)}{_CLASSES[label]}".capitalize() for external, label in keys]
    return {"columns": columns, "rows": rows, "tests": tests}


def _groups(table: pd.DataFrame, keys: list[tuple[bool, int]]) -> list[pd.DataFrame]:
    return [table[(table["external"] == external) & (table["label"] == label)] for external, label in keys]


def _covariate_rows(name: str, values: pd.Series, groups: list[pd.Series], numeric: bool) -> list[list[str]]:
    def share(count: int, group: pd.Series) -> str:
        return f"{count} ({count / max(len(group), 1):.0%})"

    if numeric:
        quartiles = (group.astype(float).quantile([0.5, 0.25, 0.75]) for group in groups)
        rows = [[f"{name}, median (quartiles)", *("{:.4g} ({:.4g} to {:.4g})".format(*three) for three in quartiles)]]
    elif values.nunique() > MAX_CATEGORIES:
        rows = [[f"{name}, distinct values", *(str(group.nunique()) for group in groups)]]
    else:
        rows = [
            [f"{name}: {one}", *(share((g == one).sum(), g) for g in groups)]
            for one in sorted(values.dropna().unique())
        ]
    if values.isna().any():
        rows.append([f"{name}: missing", *(share(group.isna().sum(), group) for group in groups)])
    return rows


def _test(table: pd.DataFrame, numeric: bool) -> list[str]:
    first, second = (table["value"][table["label"] == label] for label in (0, 1))
    statistic, p = (
        compare_numbers(first, second) if numeric else compare_counts(pd.crosstab(table["value"], table["label"]))
    )
    return [p_text(p), statistic]
