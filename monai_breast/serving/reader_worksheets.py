"""Setting up a reader study: the model reads each lesion, and every reader gets them blinded and shuffled."""

import os
import time
from collections.abc import Mapping
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from monai_breast.data.categories import read_rules
from monai_breast.data.concepts import ConceptBank
from monai_breast.data.findings import with_findings
from monai_breast.data.manifest import Case, read_manifest
from monai_breast.data.outputs import new_folder
from monai_breast.data.prediction import Prediction
from monai_breast.data.reader_study import PHASES, ReaderStudy, answers_of, questions_of
from monai_breast.errors import InputError, refuse_all
from monai_breast.progress import progress
from monai_breast.reports.structured import LesionReporter
from monai_breast.serving.predictor import Predictor
from monai_breast.transforms.concept_labels import LabelConceptsd

MAX_LESIONS = 5000
_CODES = np.arange(10_000, 100_000)


def write_reader_study(
    model: Path,
    manifest: Path,
    output: Path,
    readers: Mapping[str, float],
    *,
    columns: Mapping[str, str] | None = None,
    labels: Mapping[str, int] | None = None,
    concept_sheet: Path | None = None,
    rules: Path | None = None,
    device: str = "auto",
    seed: int | None = None,
) -> str:
    """Write the folder whole or not at all, and return a line that says what it holds."""
    predictor, random = Predictor(model, device), np.random.default_rng(None if seed is None else abs(seed))
    if not (ensemble := predictor.lesions) or not ensemble.bank.concepts:
        raise InputError("A reader study needs an MRI model with concepts.")
    bank = ensemble.bank
    cohort = read_manifest(manifest, "cbm", columns=columns, labels=labels)
    external = any(case["external"] for case in cohort.cases)
    cases = [case for case in with_findings(cohort.cases, "concepts", concept_sheet) if case["external"] == external]
    if len(cases) > MAX_LESIONS:
        raise InputError(f"A reader study has {MAX_LESIONS:,} lesions at most.")
    marks = predictor.marks(synthetic=cohort.synthetic)
    reporter = LesionReporter(predictor.record, bank, marks, read_rules(rules))
    questions = questions_of(bank, list(compress(bank.concepts, ensemble.trained)))
    # Codes differ between the phases, so that none recalls an earlier reading.
    # Nor may the order in which the files were written.
    cases = [cases[at] for at in random.permutation(len(cases))]
    codes = random.choice(_CODES, (len(cases), len(PHASES)), replace=False)
    lesions, problems, now = [], [], time.time()
    with new_folder(output) as root:
        for case, numbers in zip(progress(cases, "Scoring"), codes, strict=True):
            one = predictor(case | {"corrections": None})
            if one.probability is None:
                problems.append(one.reason)
                continue
            own = {phase: f"L{number}" for phase, number in zip(PHASES, numbers, strict=True)}
            for phase, code in own.items():
                report = reporter.report(code, one)
                view = "images" if phase == "1" else "report"
                reporter.write_page(root / f"phase{phase}" / "pages" / f"{code}.html", report, one, view)
            found = {finding.concept: finding.present for finding in one.findings}
            lesions.append(
                {name: case[name] for name in ("case_id", "patient_id", "label")}
                | {"side": report["side"], "codes": own, "call": int(report["call"] == "malignant")}
                | {
                    "answers": answers_of(questions, _truth(case, one, bank)),
                    "model_answers": answers_of(questions, found),
                }
            )
        refuse_all("Lesions", problems)
        for page in root.glob("phase*/pages/*"):
            os.utime(page, (now, now))
        orders = {phase: {name: random.permutation(len(lesions)).tolist() for name in readers} for phase in PHASES}
        study = ReaderStudy(root, dict(readers), questions, lesions, orders, predictor.record["version"], marks)
        study.save()
        for phase in PHASES:
            for reader in readers:
                study.write_worksheet(phase, reader)
    which = "external lesions" if external else "lesions, none of which the model should have been trained on,"
    return f"{output}: {len(lesions)} {which} for {len(readers)} readers. Never give them the key."


def _truth(case: Case, one: Prediction, bank: ConceptBank) -> dict[str, Any]:
    """As in training: the kinetics, the report, the concepts and the corrections."""
    kinetics = {f"tic_{part}": one.lesion.kinetics[part] if one.lesion else None for part in ("initial", "delayed")}
    states = LabelConceptsd(vars(bank))(case | kinetics)["concept_labels"]
    return {concept: bool(state) for concept, state in zip(bank.concepts, states, strict=True) if state >= 0}
