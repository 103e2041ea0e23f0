"""Patient-grouped, stratified protocols."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.model_selection import StratifiedKFold

from monai_breast.data.manifest import Case
from monai_breast.errors import InputError, refuse_all

SIDES = ("train", "validation", "test")
_CLASS_NAMES = ("non-malignant", "malignant")


@dataclass(frozen=True)
class Fold:
    """Patient ids on each side of one split. Validation chooses the checkpoint; test is only scored."""

    train: tuple[str, ...]
    validation: tuple[str, ...]
    test: tuple[str, ...]

    def __post_init__(self) -> None:
        repeated = [patient for patient, n in Counter((*self.train, *self.validation, *self.test)).items() if n > 1]
        if repeated:
            raise InputError(f"patients {repeated} are listed twice in one fold. Keep each on one side.")

    def partition(self, cases: Sequence[Case]) -> dict[str, list[Case]]:
        """The cases of each side, and the external ones."""
        sides = {side: set(getattr(self, side)) for side in SIDES}
        partitions = {side: [case for case in cases if case["patient_id"] in ids] for side, ids in sides.items()}
        return partitions | {"external": [case for case in cases if case["external"]]}


def make_folds(
    cases: Sequence[Case],
    *,
    protocol: str = "nested",
    count: int = 5,
    validation_share: float = 0.2,
    test_share: float = 0.15,
    balanced_test: bool = True,
    seed: int = 42,
    splits_file: str | Path | None = None,
) -> dict[str, Fold]:
    """Split patients, stratified by whether they have any malignant case.

    Args:
        cases: The manifest's cases. External ones enter no fold.
        protocol: `nested` takes validation patients out of each fold's training patients. `optimistic` lets the
            held-out fold choose the checkpoint, which makes it validation data: its folds have no test side.
            `holdout` sets test patients aside, the same for all folds, and cross-validates on the rest.
        count: Number of folds.
        validation_share: Of each class among a nested fold's training patients.
        test_share: Of the malignant patients, for `holdout`.
        balanced_test: Whether as many others join them, up to a third of those. Otherwise the same share does.
        seed: Of the shuffle.
        splits_file: A study's `splits.json`, perhaps edited, to check and use instead.
    """
    strata: dict[str, int] = {}
    for case in cases:
        if not case["external"]:
            strata[case["patient_id"]] = max(strata.get(case["patient_id"], 0), case["label"])
    if splits_file is not None:
        return _read_folds(Path(splits_file), cases, protocol)

    patients = np.array(sorted(strata), dtype=object)
    labels = np.array([strata[patient] for patient in patients], dtype=int)
    random, sizes = np.random.default_rng(seed), np.bincount(labels, minlength=2).tolist()
    aside = [0, 0]
    if protocol == "holdout":
        malignant = max(1, round(test_share * sizes[1]))
        others = min(malignant, sizes[0] // 3) if balanced_test else round(test_share * sizes[0])
        aside = [max(1, others), malignant]
    for name, size, tested in zip(_CLASS_NAMES, sizes, aside, strict=True):
        needed = max(count, 4) + tested  # two folds of four leave one patient each to train and validate on
        if size < needed:
            remedy = "Add patients" + (f", or use --fold_count {size - tested}." if size - tested >= 4 else ".")
            raise InputError(f"There are {size} {name} patients, and {count} folds need {needed}. {remedy}")

    test = np.zeros(len(patients), dtype=bool)
    for label, tested in enumerate(aside):
        if tested:
            test[random.choice(np.flatnonzero(labels == label), tested, replace=False)] = True
    holdout, patients, labels = tuple(patients[test]), patients[~test], labels[~test]

    folds = {}
    for index, (rest, held_out) in enumerate(
        StratifiedKFold(count, shuffle=True, random_state=seed).split(labels, labels)
    ):
        sides = (rest, held_out, held_out[:0])
        if protocol == "nested":
            # By class, because a plain stratified draw can leave a rare class out of validation.
            classes = [random.permutation(rest[labels[rest] == label]) for label in (0, 1)]
            inner = np.sort(np.concatenate([c[: max(1, round(validation_share * len(c)))] for c in classes]))
            sides = (np.setdiff1d(rest, inner), inner, held_out)
        train, validation, own_test = (tuple(patients[side]) for side in sides)
        folds[str(index)] = Fold(train, validation, own_test or holdout)
    return folds


def _read_folds(path: Path, cases: Sequence[Case], protocol: str) -> dict[str, Fold]:
    try:
        listed = {
            name: [tuple(map(str, fold[side])) for side in SIDES]
            for name, fold in json.loads(path.read_bytes()).items()
        }
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        shape = '{"0": {"train": [...], "validation": [...], "test": [...]}}'
        raise InputError(f"{path} cannot be read as {shape} ({type(error).__name__}: {error}).") from error
    patients = {case["patient_id"] for case in cases if not case["external"]}
    folds, problems = {}, [] if listed else ["there are no folds."]
    for name, sides in listed.items():
        try:
            folds[name] = Fold(*sides)
        except InputError as error:
            problems.append(f"fold {name}: {error}")
            continue
        if not re.fullmatch(r"[a-z0-9_-]{1,40}", name):
            problems.append(f"fold {name!r}: name it with lower-case letters, digits, '_' and '-'.")
        if unknown := sorted({patient for side in sides for patient in side} - patients):
            problems.append(f"fold {name}: patients {unknown} are external or not in the manifest.")
        if bool(folds[name].test) == (protocol == "optimistic"):
            problems.append(f"fold {name}: optimistic folds have no test patients, and all others need them.")
        partitions = folds[name].partition(cases)
        for side in ("train", "validation"):
            if len({case["label"] for case in partitions[side]}) < 2:
                problems.append(f"fold {name}: {side} needs cases of both classes.")
    if protocol == "holdout" and len({frozenset(fold.test) for fold in folds.values()}) > 1:
        problems.append("the folds of a hold-out study need the same test patients. Or use --protocol nested.")
    side = "test" if protocol == "nested" else "validation"
    scored = Counter(patient for fold in folds.values() for patient in getattr(fold, side))
    if twice := sorted(patient for patient, n in scored.items() if n > 1):
        problems.append(f"patients {twice} are held out in several folds. Hold each out once.")
    if unused := sorted(patients - {patient for sides in listed.values() for side in sides for patient in side}):
        problems.append(f"patients {unused} are in no fold. Add them, or remove them from the manifest.")
    refuse_all(path.name, problems)
    return folds
