import json
from dataclasses import asdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monai_breast.data.splits import make_folds
from monai_breast.errors import InputError


def cohort(benign, malignant):
    """Every malignant patient also has a benign case."""
    labels = [(f"b{i}", 0) for i in range(benign)] + [(f"m{i}", side) for i in range(malignant) for side in (0, 1)]
    return [{"patient_id": patient, "label": label, "external": False} for patient, label in labels]


@given(st.integers(5, 60), st.integers(5, 60), st.integers(2, 5), st.integers(0, 1000))
def test_nested_folds_are_grouped_stratified_and_complete(benign, malignant, count, seed):
    cases = cohort(benign, malignant)
    folds = make_folds(cases, count=count, seed=seed)
    patients = sorted({case["patient_id"] for case in cases})
    assert sorted(patient for fold in folds.values() for patient in fold.test) == patients
    assert folds == make_folds(cases[::-1], count=count, seed=seed)
    for fold in folds.values():
        assert sorted(fold.train + fold.validation + fold.test) == patients
        assert abs(sum(patient[0] == "m" for patient in fold.test) - malignant / count) < 1
        assert all({patient[0] for patient in side} == {"b", "m"} for side in asdict(fold).values())


def test_a_class_too_small_for_the_folds():
    with pytest.raises(InputError, match="4 malignant patients, and 5 folds need 5"):
        make_folds(cohort(20, 4))


def test_an_edited_copy_is_used_and_a_leaking_one_refused(tmp_path):
    cases, path = cohort(10, 10), tmp_path / "splits.json"
    splits = {name: {side: list(ids) for side, ids in asdict(fold).items()} for name, fold in make_folds(cases).items()}
    moved = splits["0"]["train"].pop()
    splits["0"]["validation"].append(moved)
    path.write_text(json.dumps(splits))
    assert moved in make_folds(cases, splits_file=path)["0"].validation
    splits["1"]["train"].append(splits["1"]["test"][0])
    splits["2"]["train"].append("stranger")
    path.write_text(json.dumps(splits))
    with pytest.raises(InputError, match=r"(?s)fold 1: .*listed twice.*fold 2: .*stranger"):
        make_folds(cases, splits_file=path)


@given(st.integers(8, 80), st.integers(8, 80), st.integers(0, 1000))
def test_a_holdout_is_balanced_shared_by_all_folds_and_in_none_of_them(benign, malignant, seed):
    cases = cohort(benign, malignant)
    folds = make_folds(cases, protocol="holdout", seed=seed).values()
    (test,) = {fold.test for fold in folds}
    patients = {case["patient_id"] for case in cases}
    cancers = len({case["patient_id"] for case in cases if case["label"]} & set(test))
    assert (cancers, len(test) - cancers) == (round(0.15 * malignant), min(cancers, benign // 3))
    assert sorted(patient for fold in folds for patient in fold.validation) == sorted(patients - set(test))
    assert all({*fold.train, *fold.validation, *test} == patients for fold in folds)


@pytest.mark.parametrize(("made", "read"), [("holdout", "nested"), ("nested", "holdout")])
def test_splits_are_read_only_under_their_own_protocol(made, read, tmp_path):
    folds = make_folds(cohort(20, 20), protocol=made)
    (tmp_path / "splits.json").write_text(json.dumps({name: vars(fold) for name, fold in folds.items()}))
    assert make_folds(cohort(20, 20), protocol=made, splits_file=tmp_path / "splits.json") == folds
    with pytest.raises(InputError, match=r"held out in several folds|the same test patients"):
        make_folds(cohort(20, 20), protocol=read, splits_file=tmp_path / "splits.json")
