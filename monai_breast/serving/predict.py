"""Scoring many cases into a folder: `monai-breast predict`, and the `run` of `inference.json`."""

import hashlib
import logging
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from monai_breast.data.categories import Rules, read_rules
from monai_breast.data.files import content_digest, visible_files, write_text
from monai_breast.data.findings import with_findings
from monai_breast.data.layouts import LAYOUTS
from monai_breast.data.manifest import Case, image_cases, read_manifest
from monai_breast.data.model_folder import ModelFolder
from monai_breast.data.prediction import Prediction
from monai_breast.data.sheets import SHEET_ENDINGS
from monai_breast.engines.hardware import reusing_memory
from monai_breast.errors import InputError, exit_on_input_error
from monai_breast.reports.case_pages import OUTPUTS, write_predictions
from monai_breast.reports.structured import LesionReporter
from monai_breast.serving.frozen import FROZEN_IDS
from monai_breast.serving.model_source import local_model
from monai_breast.serving.predictor import Predictor
from monai_breast.serving.settings import PATH, SHARED_SETTINGS, calling_settings
from monai_breast.study.invocation import calling_bundle

logger = logging.getLogger(__name__)
_NO_SCORES = "nothing was scored"
_SETTINGS = SHARED_SETTINGS | {
    "model": PATH | {"description": "An exported model's folder, or a models:/ URI."},
    "bundle_root": PATH | {"description": "The same, under MONAI's name."},
    "corrections": PATH | {"description": "A file that a lesion's page saved, or a folder of them."},
    "rules": PATH | {"description": "A JSON file of categories and threshold."},
}


def predict(
    model: Path,
    inputs: Sequence[Path],
    output: Path,
    *,
    columns: Mapping[str, str] | None = None,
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
    bundle, from_sheet = folder.record()["bundle"], len(inputs) == 1 and inputs[0].suffix.lower() in SHEET_ENDINGS
    cases, synthetic = (
        _listed_cases(inputs[0], bundle, columns) if from_sheet else (_given_cases(inputs, bundle), False)
    )
    if bundle != "cbm" and (corrections or rules or narrate):
        raise InputError("Corrections, rules and a language model are for MRI models. Leave them out.")
    cases, chosen = with_findings(cases, "corrections", corrections), read_rules(rules) if rules else Rules()
    predictor = Predictor(model, device)
    marker = _claim(output, folder, cases, chosen)
    marks = predictor.marks(synthetic=synthetic)
    lesions = predictor.lesions
    reporter = LesionReporter(predictor.record, lesions.bank, marks, chosen, narrate) if lesions else None
    with reusing_memory():
        predictions: Iterator[Prediction] = map(
            predictor, tqdm(cases, "Scoring", unit="case", leave=False, delay=2, mininterval=1)
        )
        if not from_sheet:  # the readers name a case by its row
            predictions = (replace(one, reason=re.sub(r"^row \d+: ", "", one.reason)) for one in predictions)
        refused = write_predictions(output, cases, predictions, predictor.record, marks, reporter)
    if len(refused) == len(cases):
        write_text(marker, _NO_SCORES)
        raise InputError(f"No case could be scored; see {output / 'predictions.csv'}.", *refused[:10])
    rest = f"; {len(refused)} cannot be assessed" if refused else ""
    rest += f"; {reporter.rejected} narratives were rejected for the template" if reporter and reporter.rejected else ""
    noted = "".join(f" [{mark}]" for mark in marks)
    return f"{len(cases) - len(refused)} of {len(cases)} cases scored{rest}.{noted} See {output / 'index.html'}"


def run_inference() -> None:
    """Score the cases that the calling config names. It is the `_target_` of `run` in `inference.json`."""
    with exit_on_input_error():
        settings = calling_settings(_SETTINGS, FROZEN_IDS)
        model = settings["model"] or settings["bundle_root"] or calling_bundle()
        if not settings["model"] and not ModelFolder(model).weights_path.exists():
            raise InputError("This bundle holds no weights. Give --model the folder that `monai-breast export` wrote.")
        options = {name: settings[name] for name in ("columns", "device", "corrections", "rules")}
        with local_model(model) as folder:
            logger.info("%s", predict(folder, [settings["manifest"]], settings["output_dir"], **options))


def _listed_cases(sheet: Path, bundle: str, columns: Mapping[str, str] | None) -> tuple[list[Case], bool]:
    manifest = read_manifest(sheet, bundle, columns=columns, labelled=False, skip=("concepts", "report"))
    return sorted(manifest.cases, key=lambda case: case["rows"]), manifest.synthetic


def _given_cases(inputs: Sequence[Path], bundle: str) -> list[Case]:
    if (kind := LAYOUTS[bundle].case) == "lesion":
        raise InputError("An MRI model needs each lesion's box. Give one manifest, with the columns dce and box.")
    # Where a case is an exam, a folder is its series. Where it is one image, a folder holds many cases.
    listed = (_images_in(path) if path.is_dir() and kind == "image" else [path] for path in inputs)
    paths = [path for group in listed for path in group]
    if any(path.suffix.lower() in SHEET_ENDINGS for path in inputs) or not paths:
        raise InputError("Give either one manifest, or at least one image.")
    return image_cases(paths, bundle)


def _images_in(folder: Path) -> list[Path]:
    """DICOM files can have any name, so only what is known not to be an image is left out."""
    return [
        path for path in visible_files(folder) if path.suffix.lower() not in (*SHEET_ENDINGS, ".html", ".json", ".xml")
    ]


def _claim(output: Path, model: ModelFolder, cases: Sequence[Case], rules: Rules) -> Path:
    """Only the same model on the same inputs may replace a folder's scores, as after an interruption."""
    layout = LAYOUTS[model.record()["bundle"]]
    files = [file for case in cases for file in layout.files_of(case)]
    job: list[Any] = [
        cases,
        [content_digest(path) for path in (model.weights_path, *files) if os.access(path, os.R_OK)],
    ]
    job += [[repr(rules)]] * (rules != Rules())
    marker, digest = output / ".predictions", hashlib.sha256(repr(job).encode()).hexdigest()
    taken = [name for name in OUTPUTS if (output / name).exists()]
    if taken and not (marker.is_file() and marker.read_text() in (digest, _NO_SCORES)):
        raise InputError(f"{output} already holds {', '.join(taken)}, from other inputs. Give another folder.")
    write_text(marker, digest)
    return marker
