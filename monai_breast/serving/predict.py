"""Scoring many cases into a folder: `monai-breast predict`, and the `run` of `inference.json`."""

import hashlib
import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from monai_breast.data.categories import Rules, read_rules
from monai_breast.data.files import write_text
from monai_breast.data.findings import with_findings
from monai_breast.data.layouts import LAYOUTS
from monai_breast.data.manifest import Case
from monai_breast.data.model_folder import ModelFolder
from monai_breast.data.outputs import locked
from monai_breast.data.paths import content_digest
from monai_breast.data.prediction import Prediction
from monai_breast.engines.memory import reusing_memory
from monai_breast.errors import InputError, exit_on_input_error
from monai_breast.progress import progress
from monai_breast.reports.case_pages import OUTPUTS, write_predictions
from monai_breast.reports.structured import LesionReporter
from monai_breast.reports.tables import bracketed
from monai_breast.serving.frozen import FROZEN_IDS
from monai_breast.serving.inputs import Inputs, read_inputs
from monai_breast.serving.model_source import local_model, shipped_model
from monai_breast.serving.predictor import Predictor
from monai_breast.serving.settings import PATH, SHARED_SETTINGS, calling_settings
from monai_breast.study.invocation import calling_bundle

logger = logging.getLogger(__name__)
_MARKER, _NO_SCORES = ".predictions", "nothing was scored"
_SETTINGS = SHARED_SETTINGS | {
    "model": PATH | {"description": "An exported model's folder, a models:/ URI, or cem."},
    "bundle_root": PATH | {"description": "The same, under MONAI's name."},
    "corrections": PATH | {"description": "A file that a lesion's page saved, or a folder of them."},
    "rules": PATH | {"description": "A JSON file of categories and threshold."},
}


def predict(
    model: Path,
    inputs: Inputs,
    output: Path,
    *,
    device: str = "auto",
    corrections: Path | Sequence[Path] | None = None,
    rules: Path | None = None,
    narrate: Callable[[str], str] | None = None,
) -> str:
    """Score a manifest's cases, or images, and return a line that says how it went.

    `corrections`, `rules` and `narrate` are for MRI; see `with_findings`, `read_rules` and `LesionReporter`.

    Raises:
        InputError: If no case could be scored, after the table of reasons has been written.
    """
    folder = ModelFolder(model)
    bundle, (cases, from_sheet, synthetic) = folder.record()["bundle"], inputs
    if bundle != "cbm" and (corrections or rules or narrate):
        raise InputError("Corrections, rules and a language model are for MRI models. Leave them out.")
    cases, chosen = with_findings(cases, "corrections", corrections), read_rules(rules)
    predictor = Predictor(model, device)
    marks = predictor.marks(synthetic=synthetic)
    lesions = predictor.lesions
    reporter = LesionReporter(predictor.record, lesions.bank, marks, chosen, narrate) if lesions else None
    with locked(output), reusing_memory():
        job = _claim(output, folder, cases, chosen)
        predictions = progress(predictor.each(cases), "Scoring", len(cases))
        predictions = predictions if from_sheet else map(Prediction.without_rows, predictions)
        refused = write_predictions(output, cases, predictions, predictor.record, marks, reporter)
        write_text(output / _MARKER, f"{_NO_SCORES if len(refused) == len(cases) else job} {_tables(output)}")
    if len(refused) == len(cases):
        raise InputError(f"No case could be scored; see {output / 'predictions.csv'}.", *refused[:10])
    rest = f"; {len(refused)} cannot be assessed" if refused else ""
    rest += f"; {reporter.rejected} narratives were rejected for the template" if reporter and reporter.rejected else ""
    return (
        f"{len(cases) - len(refused)} of {len(cases)} cases scored{rest}.{bracketed(marks)} See {output / 'index.html'}"
    )


def run_inference() -> None:
    """Score the cases that the calling config names. It is the `_target_` of `run` in `inference.json`."""
    with exit_on_input_error():
        settings = calling_settings(_SETTINGS, FROZEN_IDS)
        model = settings["model"] or settings["bundle_root"] or calling_bundle()
        model = shipped_model() if model == shipped_model().parent else model
        if not settings["model"] and not ModelFolder(model).weights_path.exists():
            raise InputError("This bundle holds no weights. Give --model the folder that `monai-breast export` wrote.")
        options = {name: settings[name] for name in ("device", "corrections", "rules")}
        with local_model(model) as folder:
            inputs = read_inputs(folder, [settings["manifest"]], settings["columns"])
            logger.info("%s", predict(folder, inputs, settings["output_dir"], **options))


def _claim(output: Path, model: ModelFolder, cases: Sequence[Case], rules: Rules) -> str:
    """Only the same model on the same inputs may replace a folder's scores, and not once they were edited."""
    layout = LAYOUTS[model.record()["bundle"]]
    files = [file for case in cases for file in layout.files_of(case)]
    job: list[Any] = [
        cases,
        [content_digest(path) for path in (model.weights_path, *files) if os.access(path, os.R_OK)],
    ]
    job += [[repr(rules)]] * (rules != Rules())
    marker, digest = output / _MARKER, hashlib.sha256(repr(job).encode()).hexdigest()
    taken = [name for name in OUTPUTS if (output / name).exists()]
    tables = _tables(output)
    ours = (digest, f"{digest} {tables}", f"{_NO_SCORES} {tables}")  # the first was interrupted
    if taken and not (marker.is_file() and marker.read_text() in ours):
        raise InputError(f"{output} already holds {', '.join(taken)}, edited or of other inputs. Give another folder.")
    write_text(marker, digest)
    return digest


def _tables(output: Path) -> list[str]:
    return [content_digest(output / name) for name in OUTPUTS if name.endswith(".csv") and (output / name).exists()]
