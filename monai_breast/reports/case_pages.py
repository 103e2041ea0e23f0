"""A model's predictions: one table, one page for each case, and their index."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from monai_breast.data.files import write_csv
from monai_breast.data.manifest import Case
from monai_breast.data.paths import file_stem
from monai_breast.data.prediction import Prediction
from monai_breast.reports.pages import data_uri, write_page
from monai_breast.reports.structured import LesionReporter

OUTPUTS = ("predictions.csv", "concepts.csv", "index.html", "cases")


def prediction_row(case_id: str, one: Prediction, marks: Sequence[str]) -> dict[str, Any]:
    """What every route says about a case."""
    answer = {name: getattr(one, name) for name in ("probability", "call", "status", "reason", "score")}
    return {"case_id": case_id, **answer, "doubts": "; ".join(one.doubts), "note": ", ".join(marks)}


def lesion_answer(one: Prediction, report: Mapping[str, Any]) -> dict[str, Any]:
    """A lesion's row and report as one. The call is the report's, which follows the rules, as 1 or 0."""
    return prediction_row(report["case_id"], one, report["marks"]) | dict(report) | {"call": _call(report)}


def _call(report: Mapping[str, Any]) -> int:
    return int(report["call"] == "malignant")


def write_predictions(
    folder: Path,
    cases: Sequence[Case],
    predictions: Iterable[Prediction],
    model: Mapping[str, Any],
    marks: Sequence[str],
    reporter: LesionReporter | None = None,
) -> list[str]:
    """Write each page as its prediction comes, and the table last. Returns the reasons of the unscored cases."""
    rows, findings = [], []
    for number, (case, one) in enumerate(zip(cases, predictions, strict=True), start=1):
        page = f"cases/{number:04d}_{file_stem(case['case_id'])}.html"
        decided: dict[str, Any] = {"category": None} if reporter else {}
        if reporter and one.lesion:
            report = reporter.write(folder / page, case["case_id"], one, case.get("comment", ""))
            decided = {"call": _call(report), "category": report["category"]}
        else:
            picture = one.picture and data_uri(one.picture, "jpeg")
            write_page(
                folder / page, "case.html", id=case["case_id"], one=one, picture=picture, model=model, marks=marks
            )
        decided |= {"read_with": one.read_with} if model["settings"].get("other_breast") is not None else {}
        findings += [{"case_id": case["case_id"], **asdict(finding), "base": one.base} for finding in one.findings]
        rows.append(prediction_row(case["case_id"], one, marks) | {"page": page} | decided)
    if findings:
        write_csv(folder / "concepts.csv", list(findings[0]), findings)
    model = {**model, "threshold": reporter.threshold} if reporter else model
    write_page(folder / "index.html", "predictions.html", rows=rows, model=model, marks=marks)
    write_csv(folder / "predictions.csv", list(rows[0]), rows)
    return [row["reason"] for row in rows if row["probability"] is None]
