"""The application's three steps, in plain Python."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from monai_breast.data.categories import as_percent, read_rules
from monai_breast.data.files import write_json
from monai_breast.data.manifest import Case
from monai_breast.data.paths import FILE_LIST_ENDING, visible_files
from monai_breast.data.prediction import Prediction
from monai_breast.engines.memory import reusing_memory
from monai_breast.errors import InputError
from monai_breast.reports.capture import capture
from monai_breast.reports.case_pages import lesion_answer, prediction_row
from monai_breast.reports.dicom_results import Result, secondary_captures, structured_report
from monai_breast.reports.structured import NOTICE, LesionReporter
from monai_breast.reports.tables import bracketed
from monai_breast.serving.deploy.exams import Exam, find_exam
from monai_breast.serving.predictor import Predictor

FORMAT_VERSION = 1
_SHOWN_OF_A_SERIES = ("series_number", "series_uid", "role", "reason")


@dataclass(frozen=True)
class Job:
    """A model, the folder of a DICOM study, and the options of `monai-breast deploy run`."""

    model: Path
    study: Path
    box: Path | None = None
    roles: Mapping[str, str] = field(default_factory=dict)
    device: str = "auto"
    rules: Path | None = None

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.model, self.device)

    def select(self, scratch: Path) -> tuple[Exam, list[Case]]:
        bundle = self.predictor.record["bundle"]
        if bundle != "cbm" and (self.box or self.rules):
            raise InputError("--box and --rules are for MRI models. Leave them out.")
        if self.box and not self.box.is_file():
            raise InputError(f"--box: there is no file {self.box}.")
        exam = find_exam(self.study, bundle, scratch, self.roles)
        markups = [path for path in visible_files(self.study) if path.name.lower().endswith(".mrk.json")]
        return exam, exam.cases(bundle, markups, self.box)

    def score(self, cases: Sequence[Case]) -> list[Prediction]:
        with reusing_memory():
            return [replace(one, reason=self._unnamed(one.without_rows().reason)) for one in self.predictor.each(cases)]

    def _unnamed(self, reason: str) -> str:
        """Files are often named after the patient, and a reason goes into the JSON and the pixels."""
        files = [*visible_files(self.study), *filter(None, [self.box])] if reason else []
        for name in sorted({file.name for file in files if re.search(r"\D|\d{5}", file.name)}, key=len, reverse=True):
            if name in reason:
                called = "a markups file" if name.lower().endswith(".json") else "a file"
                reason = re.sub(rf"(?<!\S){re.escape(name)}(?![\w-])", called, reason)
        return re.sub(rf"(\d+){re.escape(FILE_LIST_ENDING)}", r"series \1", reason)

    def write(self, output: Path, exam: Exam, cases: Sequence[Case], predictions: Sequence[Prediction]) -> str:
        """Returns a line for each case. The JSON is written last."""
        model, answers = self.predictor.record, list(map(self._answer, cases, predictions))
        results = [
            Result(answer, exam.sources(case | {"box": None}, model["bundle"]), case.get("box"))
            for case, answer in zip(cases, answers, strict=True)
        ]
        pictures = [
            (own, capture(own.answer, one, model["marks"])) for own, one in zip(results, predictions, strict=True)
        ]
        files = {"report.dcm": structured_report(results, model)}
        files |= {f"explanation_{one.InstanceNumber}.dcm": one for one in secondary_captures(pictures, model)}
        for name, dataset in files.items():
            dataset.save_as(output / name, enforce_file_format=True)
        for answer, result in zip(answers, results, strict=True):
            answer["series_uids"] = list(dict.fromkeys(one.SeriesInstanceUID for one in result.sources))
        about = {"format_version": FORMAT_VERSION, "model": model["version"], "marks": model["marks"], "notice": NOTICE}
        series = [{name: row[name] for name in _SHOWN_OF_A_SERIES} for row in exam.rows]
        write_json(
            output / "result.json", about | {"study_uid": exam.rows[0]["study_uid"], "series": series, "cases": answers}
        )
        return "\n".join(_line(answer) + bracketed(model["marks"]) for answer in answers)

    def _answer(self, case: Case, one: Prediction) -> dict[str, Any]:
        model, lesions = self.predictor.record, self.predictor.lesions
        answer = prediction_row(case["case_id"], one, model["marks"]) | {"doubts": list(one.doubts)}
        answer |= {"side": case.get("side", [None])[0], "threshold": model["threshold"], "model": model["version"]}
        if not (lesions and one.lesion):
            return answer
        rules = read_rules(self.rules)
        report = LesionReporter(model, lesions.bank, model["marks"], rules).report(case["case_id"], one)
        return lesion_answer(one, report)


def _line(answer: Mapping[str, Any]) -> str:
    if answer["probability"] is None:
        return f"{answer['case_id']}: cannot assess: {answer['reason']}"
    return f"{answer['case_id']}: probability {as_percent(answer['probability']):.1f}%"
