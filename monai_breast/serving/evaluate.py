"""A frozen model on a labelled external cohort: the `run` of `evaluate.json`. Nothing is fitted or chosen."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from monai_breast.data.files import write_csv, write_json
from monai_breast.data.manifest import Manifest
from monai_breast.data.outputs import new_folder
from monai_breast.data.prediction import Prediction
from monai_breast.data.study_folder import FORMAT_VERSION, LESIONS_FILE, PREDICTION_COLUMNS, StudyFolder
from monai_breast.engines.memory import reusing_memory
from monai_breast.errors import exit_on_input_error, refuse_all
from monai_breast.progress import progress
from monai_breast.reports.cohort_table import cohort_table
from monai_breast.reports.study_report import write_report
from monai_breast.serving.model_source import local_model
from monai_breast.serving.overlap import find_overlap, source_study
from monai_breast.serving.predictor import Predictor
from monai_breast.serving.settings import PATH, SHARED_SETTINGS, calling_settings
from monai_breast.study.audit import audit_images
from monai_breast.study.cohort import load_cohort
from monai_breast.study.record import excluded_counts, library_versions, write_cases
from monai_breast.study.tracking import Tracker, flat_metrics

logger = logging.getLogger(__name__)
FOLD = "ensemble"
_SETTINGS = SHARED_SETTINGS | {
    "model": PATH | {"type": "string", "description": "Give --model the folder that `monai-breast export` wrote."},
    "study": PATH | {"description": "The study that the model came from."},
    "check_overlap": {"type": "boolean", "description": "Whether to refuse the study's own cases."},
    "labels": {"type": "object", "additionalProperties": {"enum": [0, 1]}, "description": "Yours, each with 0 or 1."},
    "covariates": {"type": "array", "items": {"type": "string"}, "description": "Other columns for the report."},
    "exclusions": PATH | {"description": "A sheet of the cases to leave out, with reasons."},
    "prevalence": {"type": ["number", "null"], "exclusiveMinimum": 0, "exclusiveMaximum": 1, "description": "As 0.05."},
    "seed": {"type": "integer", "minimum": 0, "description": "Of the bootstrap."},
    "tracking_uri": {"type": ["string", "null"], "description": "An MLflow server or database."},
}


def run_evaluation() -> None:
    with exit_on_input_error():
        settings = calling_settings(_SETTINGS)
        with local_model(settings.pop("model")) as model:
            evaluate(model, **settings)


def evaluate(model: Path, manifest: Path, output_dir: Path, **settings: Any) -> None:
    """Write a study folder with one arm and the fold `ensemble`, whole or not at all. The settings are the config's."""
    with new_folder(output_dir) as root, reusing_memory():
        predictor, folder = Predictor(model, settings["device"]), StudyFolder(root)
        study = source_study(model, settings["study"], predictor.record["arm"]) if settings["check_overlap"] else None
        options = {name: settings[name] for name in ("columns", "labels", "covariates", "exclusions")}
        cohort = load_cohort(manifest, predictor.record["bundle"], all_external=True, **options)
        cases, truths = cohort.cases, {}

        def prepared(index: int) -> Mapping[str, Any]:
            one = predictor.member_steps[0](predictor.shared_steps(cases[index]))
            truths[index] = one.get("concept_labels")
            return one

        audit = audit_images(cases, prepared)
        overlap, retested = find_overlap(study, audit.fingerprints, cases) if study else ([], False)
        refuse_all("Images", [*(problem.text for problem in audit.problems), *overlap])
        uncorrected = [case | {"corrections": None} for case in cases]
        scored = list(progress(predictor.each(uncorrected, explain=False), "Scoring", len(cases)))
        refuse_all("Images", [one.reason for one in scored if one.probability is None])

        record, arm = _record(predictor.record, cohort, settings), predictor.record["arm"]
        record["marks"] += ["not external"] * retested
        rows = [
            {"arm": arm, "fold": FOLD, "partition": "external", "probability": one.probability}
            | {name: case[name] for name in ("case_id", "patient_id", "label")}
            for case, one in zip(cases, scored, strict=True)
        ]
        result = {"thresholds": {"probability": predictor.record["threshold"]}, "predictions": rows, "figures": []}
        if predictor.lesions and predictor.lesions.bank.concepts:
            result |= _concepts(
                folder.fold_path(arm, FOLD), predictor, scored, [truths[at] for at in range(len(cases))]
            )
        write_json(folder.record_path, record)
        write_json(folder.result_path(arm, FOLD), result)
        write_json(folder.notes_path(arm), [audit.note] * bool(audit.note))
        write_csv(folder.predictions_path, PREDICTION_COLUMNS, rows)
        write_cases(folder, cohort)
        audit.save(folder)
        results = write_report(folder)
    tracker = Tracker(replace(folder, root=output_dir), settings["tracking_uri"], record)
    with tracker.run(f"{tracker.name} evaluation", {"model": record["model"]}) as run:
        tracker.log(run, flat_metrics(results.metrics()))
    logger.info(
        "%s\nReport: %s",
        f"{results.headline(arm)} {results.verdicts[arm]}".strip(),
        StudyFolder(output_dir).report_path,
    )


def _record(model: Mapping[str, Any], cohort: Manifest, settings: Mapping[str, Any]) -> dict[str, Any]:
    marks = [
        *model["marks"],
        *["synthetic"] * cohort.synthetic,
        *["overlap not checked"] * (not settings["check_overlap"]),
    ]
    return {
        "format_version": FORMAT_VERSION,
        **{name: model[name] for name in ("bundle", "title")},
        **{name: settings[name] for name in ("seed", "prevalence")},
        "context": "",
        "model": model["version"],
        "marks": list(dict.fromkeys(marks)),
        "arms": {model["arm"]: model["settings"]},
        "folds": [FOLD],
        "cohort": cohort_table(cohort),
        "excluded": excluded_counts(cohort),
        "versions": library_versions(),
        "fingerprint": {},
    }


def _concepts(folder: Path, predictor: Any, scored: Sequence[Prediction], truths: Sequence[Any]) -> dict[str, Any]:
    """As a study's fold stores them."""
    bank, ensemble = predictor.lesions.bank, predictor.lesions
    confidence = np.array([[np.nan if f.confidence is None else f.confidence for f in one.findings] for one in scored])
    measured = np.any([[finding.source == "measured" for finding in one.findings] for one in scored], axis=0)
    folder.mkdir(parents=True)
    labels = np.where(np.isnan(confidence), -1, truths)  # what the model did not report is not scored
    np.savez_compressed(
        folder / LESIONS_FILE, external_concepts=np.nan_to_num(confidence), external_concept_labels=labels
    )
    learned = {"trained": ensemble.trained.tolist(), "measured": measured.tolist(), "weight": [None] * len(measured)}
    return {"fitted": {"bank": vars(bank)}, "stages": {"concepts": learned}}
