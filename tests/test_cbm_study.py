import shutil

import nibabel
import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import logit
from sklearn.metrics import roc_auc_score

from monai_breast.bundle_paths import bundle_path
from monai_breast.cli import main
from monai_breast.data.concepts import read_bank
from monai_breast.data.manifest import read_manifest
from monai_breast.data.splits import make_folds
from monai_breast.serving.predictor import Predictor
from monai_breast.study.arms import first_arm
from monai_breast.study.lesion_checks import choose_readout
from tests.studies import edited, load, predictions, result, run_small_cbm, same_weights, weights


def test_a_fifth_of_each_class_is_tested_and_no_patient_is_split(cbm_study):
    table = predictions(cbm_study)
    assert table.groupby("patient_id")["partition"].nunique().max() == 1
    by_patient = table.groupby(["partition", "patient_id"])["label"].max()
    assert by_patient["test"].value_counts().tolist() == [2, 2] and len(by_patient) == 20


def test_nothing_is_fitted_to_test_patients(cbm_manifest, cbm_study, tmp_path):
    tested = load(cbm_study / "splits.json")["0"]["test"]

    def change(table):
        rows = table["patient_id"].isin(tested)
        table.loc[rows, ["label", "concepts"]] = table.loc[rows, ["label", "concepts"]].to_numpy()[::-1]
        table.loc[rows, "corrections"] = "margin.spiculated; delayed.washout"

    other = run_small_cbm(edited(cbm_manifest, "tested.csv", change), tmp_path, splits=str(cbm_study / "splits.json"))
    assert same_weights(weights(cbm_study, arm="cbm"), weights(other, arm="cbm"))
    assert predictions(cbm_study)["probability"].equals(predictions(other)["probability"])  # corrections do not count


def test_the_reports_concept_figures_are_scikit_learns(cbm_study, lesions):
    table = pd.read_csv(cbm_study / "concept_metrics.csv").set_index("concept")
    assert table.loc["pattern.clumped", "status"] == "too few examples"
    assert table.loc["pattern.clumped", ["auroc", "accuracy", "weight"]].isna().all()
    measured = table[table["status"] == "repeats the kinetics"]
    assert set(measured["accuracy"]) == {1} and measured.index.str.startswith(("initial", "delayed")).all()
    ids = predictions(cbm_study).query("partition == 'test' and fold == '0'")["case_id"]
    truth = pd.Series([lesions[one]["concepts"].get("signal.restricted_diffusion") for one in ids]).dropna().astype(int)
    scores = sum(np.load(cbm_study / f"arms/cbm/fold_{fold}/lesions.npz")["test_concepts"][:, 1] for fold in "01")
    row = table.loc["signal.restricted_diffusion"]
    assert [row["auroc"], row["prevalence"]] == pytest.approx([roc_auc_score(truth, scores[truth.index]), truth.mean()])
    page = (cbm_study / "report.html").read_text()
    assert "synthetic-0" not in page and "Benign category 4 spared" in page


def test_the_model_repeats_the_study_and_its_contributions_add_up(cbm_study, cbm_model, lesions):
    predictor = Predictor(cbm_model, "cpu")
    for case_id, rows in predictions(cbm_study).query("partition == 'test'").groupby("case_id"):
        one = predictor(lesions[case_id], explain=False)
        assert one.member_scores == pytest.approx(rows["probability"].tolist(), abs=1e-5)
        total = one.base + sum(finding.contribution for finding in one.findings)
        assert total == pytest.approx(logit(one.probability), abs=1e-4)
    assert len(pd.read_csv(cbm_model / "configs/concepts.csv")) == len(one.findings) == 47
    assert not any(start in (cbm_model / "configs/inference.json").read_text() for start in ('"$', '"@', "synthetic-0"))


def test_a_correction_moves_the_probability_by_its_weight(cbm_model, lesions):
    predictor, lesion = Predictor(cbm_model, "cpu"), lesions["synthetic-000-1"]
    without, with_it = (
        predictor(lesion | {"corrections": {"signal.restricted_diffusion": state}}, explain=False) for state in (0, 1)
    )
    expected = [member.bottleneck.classifier.weight[0, 1].item() for member in predictor.members]
    assert min(map(abs, expected)) > 0
    np.testing.assert_allclose(logit(with_it.member_scores) - logit(without.member_scores), expected, atol=1e-4)
    corrected = predictor(lesion | {"corrections": "margin.spiculated; delayed.washout"}, explain=False).findings
    present = [one.concept for one in corrected if one.present and one.concept.startswith(("margin", "delayed"))]
    assert present == ["margin.spiculated", "delayed.washout"]


def test_any_subset_is_scored_and_what_it_cannot_show_is_not_claimed(cbm_manifest, cbm_model, tmp_path):
    def change(table):
        table.drop(index=table.index[3:], columns="label", inplace=True)
        table.loc[0, ["dwi", "adc"]], table.loc[1, "box"] = None, "0 0 200 9 9 209"

    sheet = edited(cbm_manifest, "some.csv", change)
    assert main(["predict", str(cbm_model), str(sheet), "-o", str(tmp_path)]) == 0
    table, concepts = (pd.read_csv(tmp_path / f"{name}.csv") for name in ("predictions", "concepts"))
    assert table["status"].tolist() == ["ok", "cannot assess", "ok"] and "no DWI, ADC" in table["doubts"][0]
    diffusion = concepts[concepts["concept"] == "signal.restricted_diffusion"]
    assert (diffusion["source"].tolist(), diffusion["present"].isna().tolist()) == (
        ["unseen", "predicted"],
        [True, False],
    )
    assert (
        main(["predict", str(cbm_model), str(cbm_manifest.parent / "synthetic-000-1"), "-o", str(tmp_path / "x")]) == 1
    )


def test_a_sequence_that_training_never_had_is_ignored_and_a_users_bank_is_used(cbm_manifest, lesions, tmp_path):
    def change(table):
        table["concepts"] = np.where(table["concepts"].str.contains("circumscribed"), "edge.sharp", "edge.vague")
        table["t2"], table.loc[:3, "dwi"] = None, None

    (tmp_path / "bank.csv").write_text("concept;exclusive\nedge.sharp;yes\nedge.vague;yes\n")
    sheet = edited(cbm_manifest, "own_bank.csv", change)
    study = run_small_cbm(sheet, tmp_path / "study", concept_bank=str(tmp_path / "bank.csv"))
    assert "22 of 22 lesions have no t2" in (study / "report.html").read_text()
    assert main(["export", str(study), "-o", str(tmp_path / "model")]) == 0
    shutil.rmtree(study)
    (tmp_path / "bank.csv").unlink()
    predictor, lesion = Predictor(tmp_path / "model", "cpu"), lesions["synthetic-005-1"]
    one, other = predictor(lesion), predictor(lesion | {"t2": None})
    assert (one.probability, [finding.concept for finding in one.findings]) == (
        other.probability,
        ["edge.sharp", "edge.vague"],
    )


def test_without_concept_labels_the_study_says_that_it_is_a_black_box(cbm_manifest, tmp_path):
    sheet = edited(cbm_manifest, "plain.csv", lambda table: table.drop(columns=["concepts", "report"], inplace=True))
    with pytest.raises(SystemExit, match="needs a concept that 1 training"):
        run_small_cbm(sheet, tmp_path, readout="concepts")
    assert "this arm is the black box" in (run_small_cbm(sheet, tmp_path, sequences="ce") / "report.html").read_text()


def test_concepts_that_are_only_ever_present_train_no_bottleneck(cbm_manifest):
    cases = [
        case | {"concepts": {"signal.restricted_diffusion": True}} for case in read_manifest(cbm_manifest, "cbm").cases
    ]
    bank, folds = read_bank(bundle_path("cbm") / "configs/concepts.csv"), make_folds(cases, count=2)
    assert choose_readout("auto", cases, folds, bank, 1) == "black_box"


def test_a_phase_of_another_patient_is_a_leak(cbm_manifest, lesions, tmp_path):
    nibabel.save(nibabel.load(lesions["synthetic-000-1"]["dce"][0]).slicer[..., 1], tmp_path / "early.nii")

    def change(table):
        table.loc[len(table)] = table.loc[0].to_dict() | {"patient_id": "twin", "case_id": "twin", "dce": None}
        table.loc[len(table) - 1, "ce"] = str(tmp_path / "early.nii")

    with pytest.raises(SystemExit, match="have the same pixels"):
        run_small_cbm(edited(cbm_manifest, "twin.csv", change), tmp_path / "study")


def test_a_sequence_that_one_class_lacks_is_refused(cbm_manifest, tmp_path):
    def change(table):
        table.loc[table["label"] == "malignant", "t2"] = None

    sheet = edited(cbm_manifest, "tell.csv", change)
    with pytest.raises(SystemExit, match=r"have no t2\. That alone gives the label away"):
        run_small_cbm(sheet, tmp_path)


def test_the_papers_arms_run_and_twins_equal_separate_trainings(cbm_manifest, tmp_path):
    paper = first_arm("cbm", ["paper.json"], {})
    assert (paper.settings["encoder"], paper.settings["image_size"], paper.settings["width"]) == ("volume", 128, 1280)
    small = {"encoder": "planes", "width": 32, "max_epochs": 1, "cache_dir": str(tmp_path / "cache")}
    study = run_small_cbm(cbm_manifest, tmp_path / "all", ["paper.json"], **small)
    assert len(load(study / "metrics.json")) == 13
    alone = run_small_cbm(cbm_manifest, tmp_path / "one", ["paper.json"], only_arms="black_box_adc", **small)
    table = predictions(study)
    assert table.query("arm == 'black_box_adc'")["probability"].tolist() == predictions(alone)["probability"].tolist()
    assert result(study, arm="cbm_adc")["stages"]["inputs"] == ["adc"]
    by_size = table.query("arm == 'size' and fold == '0'").set_index("case_id")["probability"]
    sizes = {one["case_id"]: one["size_mm"] for one in map(torch.load, (tmp_path / "cache").glob("*.pt"))}
    assert abs(by_size.corr(pd.Series(sizes), "spearman")) == pytest.approx(1)


def test_the_3d_encoder_trains_exports_and_explains(cbm_manifest, lesions, tmp_path):
    study = run_small_cbm(
        cbm_manifest, tmp_path / "study", encoder="volume", image_size=64, sequences="adc", max_epochs=1
    )
    assert main(["export", str(study), "-o", str(tmp_path / "model")]) == 0
    row = next(predictions(study).query("partition == 'test'").itertuples())
    one = Predictor(tmp_path / "model", "cpu")(lesions[row.case_id])
    assert one.member_scores[0] == pytest.approx(row.probability, abs=1e-4) and one.picture


@pytest.mark.cuda
def test_a_study_on_cuda_gives_a_model_that_agrees_on_the_cpu(cbm_manifest, lesions, tmp_path):
    study = run_small_cbm(cbm_manifest, tmp_path / "study", device="cuda")
    assert main(["export", str(study), "-o", str(tmp_path / "model")]) == 0
    cpu, cuda = (Predictor(tmp_path / "model", device)(lesions["synthetic-000-1"]) for device in ("cpu", "cuda"))
    assert cuda.probability == pytest.approx(cpu.probability, abs=0.01)
