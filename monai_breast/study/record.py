"""`study.json`: what a study is, and the refusal to resume it as anything else."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from monai_breast import __version__
from monai_breast.data.exams import low_energy_cases
from monai_breast.data.files import read_json, write_csv, write_json
from monai_breast.data.manifest import Manifest
from monai_breast.data.paths import content_digest
from monai_breast.data.splits import Fold
from monai_breast.data.study_folder import FORMAT_VERSION, StudyFolder
from monai_breast.errors import InputError
from monai_breast.reports.cohort_table import cohort_table
from monai_breast.study.arms import Arm
from monai_breast.study.settings import declared_settings, walk

# These change no result, or do so only through the cases and splits, which are fingerprinted themselves.
_INCIDENTAL = {"_meta_", "bundle_root", "dataset_dir", "device", "num_workers", "output_dir", "tracking_uri", "fold"}
_INCIDENTAL |= {"manifest", "splits", "columns", "labels", "covariates", "external_cohorts", "cache_dir", "only_arms"}
_INCIDENTAL |= {"concept_sheet", "corrections", "exclusions", "prevalence", "cluster", "title", "report_context"}
_LIBRARIES = ("monai", "torch", "pytorch-ignite", "timm", "numpy", "scikit-learn", "pydicom")


def study_record(arms: Sequence[Arm], cohort: Manifest, folds: Mapping[str, Fold]) -> dict[str, Any]:
    """The description of a study. It holds no patient id and no path."""
    settings, meta = arms[0].settings, arms[0].config["_meta_"]
    marks = {
        "synthetic": cohort.synthetic,
        "optimistic protocol": settings["protocol"] == "optimistic",
        "labels shuffled": settings["shuffle_labels"] is not None,
    }
    return {
        "format_version": FORMAT_VERSION,
        "bundle": meta["name"],
        "title": arms[0].config.get("title", meta["task"]),
        "context": arms[0].config.get("report_context", meta.get("report_context", "")),
        "marks": [mark for mark, applies in marks.items() if applies],
        "seed": settings["seed"],
        "arms": {arm.name: _shown_settings(arm, cohort.synthetic) for arm in arms},
        "folds": list(folds),
        "cohort": cohort_table(cohort),
        "excluded": excluded_counts(cohort),
        "prevalence": settings["prevalence"],
        "own_splits": settings["splits"] is not None,
        "own_weights": settings.get("encoder_weights") is not None,
        "low_energy": meta["name"] == "cem" and bool(low_energy_cases(cohort.cases)),
        "versions": library_versions(),
        "fingerprint": {
            "the cases, labels or image files": _digest([cohort.layout.unplaced(case) for case in cohort.cases]),
            "the splits": _digest(splits_json(folds)),
            "the arms": _digest(sorted(arm.name for arm in arms)),
        }
        | {
            name: _digest({arm.name: _fingerprinted(arm).get(name) for arm in arms})
            for name in sorted({name for arm in arms for name in arm.config} - _INCIDENTAL - {"arms"})
        },
    }


def _fingerprinted(arm: Arm) -> dict[str, Any]:
    """Exclusions count through the cases that they leave."""
    cohort = {name: value for name, value in arm.config["cohort"].items() if name != "exclusions"}
    return arm.config | arm.settings | {"cohort": cohort}


def library_versions() -> dict[str, str]:
    return {"monai-breast": __version__} | {name: version(name) for name in _LIBRARIES}


def excluded_counts(cohort: Manifest) -> dict[str, int]:
    return dict(Counter(cohort.excluded.values()).most_common())


def write_cases(folder: StudyFolder, cohort: Manifest) -> None:
    rows = cohort.table()
    write_csv(folder.context_path, list(rows[0]), rows)
    excluded = ({"case_id": case_id, "reason": reason} for case_id, reason in cohort.excluded.items())
    write_csv(folder.excluded_path, ("case_id", "reason"), excluded)


def splits_json(folds: Mapping[str, Fold]) -> dict[str, dict[str, list[str]]]:
    return _sorted_ids({name: asdict(fold) for name, fold in folds.items()})


def _sorted_ids(splits: Mapping[str, Mapping[str, Sequence[str]]]) -> dict[str, dict[str, list[str]]]:
    return {name: {side: sorted(ids) for side, ids in fold.items()} for name, fold in splits.items()}


def check_folder(folder: StudyFolder, record: Mapping[str, Any]) -> None:
    """Refuse a folder that holds another study, or files of the user's that this one would overwrite."""
    expected_splits = {record["fingerprint"]["the splits"]}
    if folder.record_path.exists():
        old, new = folder.record()["fingerprint"], record["fingerprint"]
        expected_splits.add(old["the splits"])
        changed = [name for name in {**old, **new} if old.get(name) != new.get(name)]
        if changed and folder.has_trained():
            listed = "the arms" if "the arms" in changed else ", ".join(changed)
            raise InputError(
                f"{folder.root} holds a study that differs in {listed}. Give another --output_dir, "
                "or resume it with its own command."
            )
    else:
        ours: tuple[Path, ...] = (
            folder.predictions_path,
            folder.metrics_path,
            folder.report_path,
            folder.root / "arms",
        )
        ours += (folder.context_path, folder.excluded_path, folder.report_files_path, folder.traits_path.parent)
        ours += (folder.concept_metrics_path, folder.runs_path)
        if taken := [path.name for path in ours if path.exists()]:
            raise InputError(f"{folder.root} already holds {', '.join(taken)}. Give another --output_dir.")
    if folder.splits_path.exists() and _stored_splits_digest(folder) not in expected_splits:
        raise InputError(f"{folder.splits_path} was edited. Give it as --splits, with a new --output_dir.")


def open_study(folder: StudyFolder, record: Mapping[str, Any], folds: Mapping[str, Fold]) -> None:
    """Write the record and the splits. A resumed study keeps the versions that it began with."""
    began_with = {"versions": folder.record()["versions"]} if folder.has_trained() else {}
    write_json(folder.record_path, {**record, **began_with})
    write_json(folder.splits_path, splits_json(folds))


def _stored_splits_digest(folder: StudyFolder) -> str | None:
    try:
        return _digest(_sorted_ids(read_json(folder.splits_path)))
    except (ValueError, TypeError, AttributeError):
        return None


def _shown_settings(arm: Arm, synthetic: bool) -> dict[str, Any]:
    """Settings and nested overrides. Of the latter, text that could be a path or an id is not repeated."""
    schemas = declared_settings(arm.config)
    hidden = _INCIDENTAL | {name for name, schema in schemas.items() if schema.get("format") == "path"}
    hidden |= set() if synthetic else {"phantom_patients"}
    shown = {name: value for name, value in arm.settings.items() if name not in hidden}
    shown["network"] = str(arm.config["network_def"]["_target_"]).rpartition(".")[2]
    for place, value in arm.overrides.items():
        if place.split("::")[0] not in {*hidden, *schemas, "arms"}:
            plain = place.endswith("_target_") or not any(isinstance(part, str) for _, part in walk(value))
            pattern = r"[$@][\w@:(), ]+" + "|[a-z_]+" * place.startswith("network_def::")
            harmless = plain or (isinstance(value, str) and re.fullmatch(pattern, value))
            shown[place.replace("::", ".")] = value if harmless else "see the fold's train.json"
    return shown


def _digest(content: Any) -> str:
    def by_content(value: Any) -> str:
        return content_digest(value) if isinstance(value, Path) and value.is_file() else str(value)

    return hashlib.sha256(json.dumps(content, sort_keys=True, default=by_content).encode()).hexdigest()
