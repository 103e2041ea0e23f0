"""From a finished study to a self-contained MONAI bundle. It holds no patient id and no path."""

import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

from monai_breast.bundle_paths import bundle_path
from monai_breast.data.concepts import ConceptBank, group_of
from monai_breast.data.files import read_json, write_csv, write_json
from monai_breast.data.model_folder import FORMAT_VERSION, ModelFolder
from monai_breast.data.outputs import new_folder
from monai_breast.data.study_folder import StudyFolder
from monai_breast.engines.tensor_files import save_tensors
from monai_breast.errors import InputError, suggest
from monai_breast.reports.concept_results import concept_statuses
from monai_breast.reports.model_card import write_model_card
from monai_breast.reports.results import StudyResults
from monai_breast.serving.frozen import ensemble_config, freeze_fold
from monai_breast.serving.predictor import Predictor, load_weights
from monai_breast.study.tracking import study_run

_LESION_FACTS = (
    "zeros, but for the start of its first row: size in metres; slow, medium, fast, persistent, plateau and washout, "
    "as 1 or 0; and likewise whether each channel before this one, and then the kinetics, is present"
)


def export(study: Path, output: Path, arm: str | None = None) -> None:
    """Write one arm's fold ensemble to a new folder, whole or not at all."""
    folder = StudyFolder(study)
    results = StudyResults(folder)
    if results.protocol == "frozen":
        raise InputError(f"{study} is an evaluation, and holds no networks. Give the study that trained them.")
    if arm is None and len(results.arms) > 1:
        raise InputError(f"The study has several arms. Choose one with --arm: {', '.join(results.arms)}.")
    arm = arm or results.arms[0]
    if arm not in results.arms:
        raise InputError(f"The study has no arm {arm!r}. {suggest(arm, results.arms)}")

    if results.record["bundle"] == "cem" and results.record["arms"][arm].get("network") == "BAAMIL":
        raise InputError("The arms of pairs.json are for comparison, and give no model. Export a study of train.json.")

    with new_folder(output) as root:
        _write(ModelFolder(root), folder, results, arm)
        Predictor(root, "cpu")  # a model that does not load is never delivered


def _write(model: ModelFolder, study: StudyFolder, results: StudyResults, arm: str) -> None:
    folds, templates = results.folds[arm], bundle_path(results.record["bundle"]) / "configs"
    configs = {fold: read_json(study.fold_path(arm, fold) / "train.json") for fold in folds}
    synthetic = "synthetic" in results.record["marks"]
    frozen = [freeze_fold(configs[fold], folds[fold]["fitted"], synthetic=synthetic) for fold in folds]
    record = _model_record(results, arm)
    record["study_run"] = study_run(study)
    metadata = {name: one for name, one in next(iter(configs.values()))["_meta_"].items() if name != "settings"}
    shape = _describe_input(metadata["network_data_format"]["inputs"]["image"], record, len(folds))
    line = [record["calibration"][name] for name in ("slope", "intercept")]
    ensemble = ensemble_config(frozen, calibration=line, input_shape=shape, marks=record["marks"])
    write_json(model.config_path, read_json(templates / "inference.json") | ensemble)
    write_json(model.onnx_arguments_path, _onnx_arguments(record, shape))
    shutil.copyfile(templates / "logging.conf", model.logging_path)

    marks = "".join(f" ({mark})" for mark in record["marks"])
    metadata["task"] = record["title"]
    metadata["description"] = f"An ensemble of {len(folds)} networks from arm {arm} of a study{marks}."
    metadata["data_source"] = "Generated phantoms" if synthetic else "The study's own cohort"
    write_json(model.metadata_path, metadata | {"model": record})
    if statuses := concept_statuses(results, arm):
        _write_bank(model, ConceptBank(**next(iter(folds.values()))["fitted"]["bank"]), statuses)
    write_model_card(model.card_path, record, results)

    weights = {
        f"{member}.{name}": tensor
        for member, fold in enumerate(folds)
        for name, tensor in load_weights(study.fold_path(arm, fold) / "model.pt").items()
    }
    save_tensors(model.weights_path, weights)


def _write_bank(model: ModelFolder, bank: ConceptBank, statuses: dict[str, str]) -> None:
    rows = [
        {
            "concept": concept,
            "exclusive": "yes" if group_of(concept) in bank.exclusive else "no",
            "needs": " ".join(bank.needs.get(concept, ())),
            "status": status,
        }
        for concept, status in statuses.items()
    ]
    write_csv(model.bank_path, list(rows[0]), rows)


def _describe_input(image: dict[str, Any], record: dict[str, Any], members: int) -> list[int]:
    """Make it describe the ensemble's `packed` input, and return the shape of one case."""
    settings = record["settings"]
    sides = 3 if settings["encoder"] == "volume" else 2
    image["spatial_shape"][-sides:] = [settings["image_size"]] * sides
    if "image_width" in settings:
        image["spatial_shape"][-1] = settings["image_width"]
    if record["bundle"] == "cbm":
        names = [*(name for name in settings["sequences"] if name != "tic"), _LESION_FACTS]
    elif record["bundle"] == "cem":
        names = [f"the image as prepared for member {member}" for member in range(members)]
    else:
        names = [image["channel_def"]["0"]] * 2  # ONNX would take a length of 1 for fixed
    image.update(num_channels=len(names), channel_def={str(at): name for at, name in enumerate(names)})
    return [len(names), *image["spatial_shape"]]


def _onnx_arguments(record: dict[str, Any], shape: list[int]) -> dict[str, Any]:
    """For `monai.bundle onnx_export`, run in the model's folder."""
    model = ModelFolder(Path())
    names = {"input_names": ["image"], "output_names": [" ".join([*record["marks"], "probability"]).replace(" ", "_")]}
    return {
        "net_id": "network_def",
        "network_def#for_onnx": True,
        "filepath": model.weights_path.with_suffix(".onnx").as_posix(),
        "ckpt_file": model.weights_path.as_posix(),
        "config_file": model.config_path.as_posix(),
        "input_shape": [1, *shape],
        "converter_kwargs": names | ({"dynamic_axes": {"image": [1]}} if record["bundle"] == "baa_mil" else {}),
    }


def _model_record(results: StudyResults, arm: str) -> dict[str, Any]:
    """The calibration and the threshold come from each member's own validation cases."""
    calibration = results.calibration(arm)
    threshold = results.ensemble_threshold(arm)
    return {
        "format_version": FORMAT_VERSION,
        **{name: results.record[name] for name in ("bundle", "title", "marks", "versions")},
        **({"low_energy": True} if results.record.get("low_energy") else {}),
        "arm": arm,
        "settings": results.record["arms"][arm],
        "calibration": asdict(calibration),
        "score_threshold": threshold,
        "threshold": calibration(threshold),
        "results": results.metrics()[arm],
    }
