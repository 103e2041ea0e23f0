"""Whether a model has met an external cohort's images, by the fingerprints in its study."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from monai_breast.data.files import read_json
from monai_breast.data.fingerprints import Fingerprints
from monai_breast.data.manifest import Case
from monai_breast.data.model_folder import ModelFolder
from monai_breast.data.study_folder import StudyFolder
from monai_breast.errors import InputError
from monai_breast.serving.predictor import load_weights


def source_study(model: Path, named: Path | None, arm: str) -> StudyFolder:
    """A model holds no path and nothing about patients, so its study is recognised by the weights."""
    ours = load_weights(ModelFolder(model).weights_path)
    for study in [StudyFolder(named)] if named else _studies_near(model):
        path = study.fold_path(arm, study.record()["folds"][0]) / "model.pt"
        theirs = load_weights(path) if path.exists() else {}
        if theirs and all(torch.equal(ours.get(f"0.{name}", torch.empty(0)), one) for name, one in theirs.items()):
            if not study.fingerprints_path.exists():
                raise InputError(f"{study.root} has no image fingerprints yet. Run its command again, which adds them.")
            return study
    raise InputError(
        f"{f'{named} is not' if named else 'No study near the model is'} the one that the model came from, so its "
        "training cases cannot be recognised. Give its folder as --study; or, if you do not have it, "
        "use --check_overlap false."
    )


def _studies_near(model: Path) -> Iterator[StudyFolder]:
    roots = dict.fromkeys([*model.resolve().parents[:2], Path.cwd()])
    for pattern in ("*/splits.json", "*/*/splits.json"):
        found = (StudyFolder(path.parent) for root in roots if root.parent != root for path in root.glob(pattern))
        yield from (study for study in found if study.record_path.exists() and (study.root / "arms").is_dir())


def find_overlap(study: StudyFolder, ours: Fingerprints, cases: Sequence[Case]) -> tuple[list[str], bool]:
    """The rows that were trained on, and whether any were in the study's test set.

    Validation patients chose checkpoints, calibration and threshold, so they count as trained on.
    """
    theirs, folds = Fingerprints.load(study.fingerprints_path), read_json(study.splits_path).values()
    used = {patient for fold in folds for side in ("train", "validation") for patient in fold[side]}
    rows = {case["case_id"]: case["rows"][0] for case in cases}
    tested = {patient for fold in folds for patient in fold["test"]}
    shared = [(rows[ours.cases[a]], theirs.patients[b], how) for (a, b), how in ours.shared_with(theirs).items()]
    found = {row: how for row, patient, how in shared if patient in used}
    lines = [f"row {n}: the model was trained on a case with {found[n]}. Remove or exclude it." for n in sorted(found)]
    return lines, any(patient in tested for _, patient, _ in shared)
