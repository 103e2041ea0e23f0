import csv
import shutil
import subprocess
import sys
import time

import cv2
import numpy as np
import pytest
import torch
from filelock import FileLock
from mlflow import MlflowClient
from sklearn.metrics import roc_auc_score

from monai_breast.data.study_folder import StudyFolder
from monai_breast.phantoms.chest_ct import Chest
from monai_breast.study.tracking import Tracker
from tests.dicom_files import BIRTH_DATE, write_series
from tests.studies import CONFIGS, SMALL, load, predictions, result, run_small, same_weights, weights


@pytest.fixture
def own_manifest(manifest, tmp_path):
    return shutil.copytree(manifest.parent, tmp_path / "cohort") / manifest.name


def runs(folder):
    client = MlflowClient(f"sqlite:///{folder}/mlflow.db")
    return client, client.search_runs([client.get_experiment_by_name("monai-breast").experiment_id])


def test_the_study_folder(study):
    table, splits = predictions(study), load(study / "splits.json")
    assert list(table) == ["arm", "fold", "partition", "case_id", "patient_id", "label", "probability"]
    for (fold, partition), rows in table.groupby(["fold", "partition"]):
        assert sorted(rows["patient_id"]) == splits[fold][partition]
    test = table.query("partition == 'test'")
    assert sorted(test["label"]) == [0] * 8 + [1] * 8
    metrics = load(study / "metrics.json")["baa_mil"]["test"]
    assert metrics["auroc"]["value"] == pytest.approx(roc_auc_score(test["label"], test["probability"]))
    assert metrics["auroc"]["note"] == "synthetic"
    called = test["probability"] >= [result(study, fold)["thresholds"]["probability"] for fold in test["fold"]]
    assert metrics["accuracy"]["value"] == pytest.approx((called == test["label"]).mean())
    page = (study / "report.html").read_text()
    assert all(words in page for words in ("Synthetic.", "Grad-CAM", "fixed specificity", "case head", "0.547"))
    assert 'src="http' not in page


def test_two_studies_in_a_row_keep_their_own_runs_in_one_store(study, tmp_path):
    for name in "ab":
        shutil.copytree(study, tmp_path / name)
        tracker = Tracker(StudyFolder(tmp_path / name), f"sqlite:///{tmp_path}/mlflow.db", load(study / "study.json"))
        for _ in range(2):  # the second is a resumed one
            with tracker.run("fold 0", {"study": name}) as run:
                tracker.log(run, {"letter": ord(name)})
    found = {run.data.params["study"]: run.data.metrics["letter"] for run in runs(tmp_path)[1]}
    assert (found, len(runs(tmp_path)[1])) == ({"a": 97, "b": 98}, 2)


def test_mlflow_has_a_parent_and_a_child_for_each_fold(study):
    client, found = runs(study)
    (parent,) = [run for run in found if "mlflow.parentRunId" not in run.data.tags]
    children = [run for run in found if run.data.tags.get("mlflow.parentRunId") == parent.info.run_id]
    assert sorted(run.info.run_name for run in children) == ["baa_mil fold 0", "baa_mil fold 1"]
    assert all(run.info.status == "FINISHED" and run.data.tags["synthetic"] == "true" for run in found)
    assert (
        parent.data.metrics["baa_mil/test/auroc"] == load(study / "metrics.json")["baa_mil"]["test"]["auroc"]["value"]
    )
    assert [point.step for point in client.get_metric_history(children[0].info.run_id, "train_loss")] == [1, 2, 3]


@pytest.mark.parametrize("side", ["test", "train"])
def test_only_training_patients_images_change_the_model(side, study, own_manifest, tmp_path):
    for patient in load(study / "splits.json")["0"][side]:
        for path in own_manifest.parent.glob(f"{patient}_*.png"):
            cv2.imwrite(str(path), cv2.imread(str(path))[:, ::-1] // 10 * 9)
    changed = run_small(own_manifest, tmp_path / "study", run_id="fit")
    before, after = result(study), result(changed)
    assert before["predictions"] != after["predictions"]
    assert same_weights(weights(study), weights(changed)) == (side == "test")
    if side == "test":
        assert all(before[name] == after[name] for name in ("fitted", "thresholds", "best_epoch", "history"))


def test_a_killed_study_resumes_to_the_unbroken_one(manifest, tmp_path):
    settings, broken = {"max_epochs": 12, "patience": 12}, tmp_path / "broken"
    flags = [f"--{name}={value}" for name, value in (SMALL | settings).items()]
    command = [sys.executable, "-m", "monai.bundle", "run", f"--config_file={[str(CONFIGS / 'train.json')]}", *flags]
    saved = broken / "arms/baa_mil/fold_1/resume.pt"
    with subprocess.Popen([*command, f"--manifest={manifest}", f"--output_dir={broken}"]) as process:
        while not saved.exists() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert 1 <= len(torch.load(saved)["best"]["history"]) < 12
    finished_at = (broken / "arms/baa_mil/fold_0/model.pt").stat().st_mtime_ns
    run_small(manifest, broken, **settings)
    unbroken = run_small(manifest, tmp_path / "unbroken", **settings)

    assert (broken / "arms/baa_mil/fold_0/model.pt").stat().st_mtime_ns == finished_at
    assert same_weights(weights(broken, 1), weights(unbroken, 1))
    assert result(broken, 1) == result(unbroken, 1)
    assert all(
        (broken / name).read_bytes() == (unbroken / name).read_bytes() for name in ("predictions.csv", "metrics.json")
    )
    client, found = runs(broken)
    assert [run.info.status for run in found] == ["FINISHED"] * 3
    resumed = next(run for run in found if run.info.run_name == "baa_mil fold 1")
    assert len(client.get_metric_history(resumed.info.run_id, "train_loss")) <= 13  # so it did not start again


def test_a_folder_is_resumed_only_as_the_same_study(study, own_manifest, tmp_path):
    copied = shutil.copytree(study, tmp_path / "study")
    run_small(own_manifest, copied, num_workers=1)
    with pytest.raises(SystemExit, match="differs in learning_rate"):
        run_small(own_manifest, copied, learning_rate=0.01)
    with FileLock(copied / ".lock"), pytest.raises(SystemExit, match="Another run"):
        run_small(own_manifest, copied)
    image = own_manifest.parent / "synthetic-003_1.png"
    cv2.imwrite(str(image), cv2.imread(str(image))[::-1])
    with pytest.raises(SystemExit, match="differs in the cases, labels or image files"):
        run_small(own_manifest, copied)
    assert predictions(copied).equals(predictions(study))


def test_a_users_file_is_not_overwritten(manifest, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(SystemExit, match=r"already holds report\.html"):
        run_small(manifest, tmp_path)


def test_bad_and_shared_images_are_listed_together_and_a_mended_one_is_not_stale(own_manifest, tmp_path):
    folder = own_manifest.parent
    originals = {path: path.read_bytes() for path in folder.glob("*.png")}
    (folder / "synthetic-000_1.png").write_bytes(b"not a picture")
    cv2.imwrite(str(folder / "synthetic-005_1.png"), cv2.imread(str(folder / "synthetic-002_1.png")))  # now RGB
    with pytest.raises(SystemExit, match=r"(?s)row 2: .*cannot be read.*'synthetic-005' and 'synthetic-002'"):
        run_small(own_manifest, tmp_path / "study")
    for path, content in originals.items():
        path.write_bytes(content)
    assert result(run_small(own_manifest, tmp_path / "study", run_id="fit", max_epochs=1))["best_epoch"] == 1


def test_the_papers_arms_share_folds_and_are_compared(manifest, tmp_path):
    run_small(manifest, tmp_path, ["paper.json"], max_epochs=1)
    table = predictions(tmp_path)
    arms = ["baseline_scratch", "single_mean", "bilateral_mean", "asymmetry_mean", "baa_mil", "efficientnet_b0"]
    assert list(load(tmp_path / "metrics.json")) == arms
    assert (table.groupby(["fold", "partition", "case_id"])["probability"].nunique() == len(arms)).all()
    assert "baa_mil \N{MINUS SIGN} baseline_scratch" in (tmp_path / "report.html").read_text()
    assert "torch.optim.Adam (baseline_scratch)" in (tmp_path / "report.html").read_text()
    assert len(list((tmp_path / "cache").iterdir())) == 16  # each case was cropped once
    assert load(tmp_path / "arms/baseline_scratch/fold_0/train.json")["optimizer"]["_target_"] == "torch.optim.Adam"


def test_the_optimistic_protocol_is_labelled_and_has_no_test_result(manifest, tmp_path):
    run_small(manifest, tmp_path, protocol="optimistic", max_epochs=1)
    (metrics,) = load(tmp_path / "metrics.json").values()
    assert list(metrics) == ["validation"]
    assert "optimistic" in metrics["validation"]["auroc"]["note"]
    assert "Optimistic protocol." in (tmp_path / "report.html").read_text()


def test_volumes_an_external_cohort_and_awkward_text_leak_nothing(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/elsewhere.db")
    folder, rows = tmp_path / "cohort #1 é", [["patient_id", "label", "image", "cohort", "age", "name"]]
    ids = [f"{start}<b>Plantedid{index}" for index, start in enumerate(["$", "@", "=", "%", "a#/"] * 2)]
    for index, patient in enumerate(ids):
        chest, positions = Chest.random(index, index % 2), np.arange(-90, 151, 20)
        write_series(folder / str(index), [chest.slice(z, 96) for z in positions], positions, PixelSpacing=[4.4, 4.4])
        rows.append([patient, index % 2, index, "external" if index > 7 else "main", 50 + index, "Plantedname"])
    with (folder / "m.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    study = run_small(folder / "m.csv", tmp_path / "study #1 100%41?", max_epochs=1, covariates="age")

    assert sorted(patient for side in load(study / "splits.json")["0"].values() for patient in side) == sorted(ids[:8])
    assert set(predictions(study).query("partition == 'external'")["patient_id"]) == set(ids[8:])
    assert "auroc" in load(study / "metrics.json")["baa_mil"]["external"]
    assert "age, median" in (study / "report.html").read_text()
    assert not (tmp_path / "elsewhere.db").exists()
    public = [(study / name).read_bytes() for name in ("report.html", "metrics.json", "study.json", "mlflow.db")]
    public.append("".join(capsys.readouterr()).encode())
    assert not any(b"Plantedid" in content for content in public)
    everything = public + [path.read_bytes() for path in study.rglob("*") if path.is_file()]
    assert not any(secret in content for content in everything for secret in (b"Plantedname", BIRTH_DATE.encode()))


def test_choosing_slices_for_the_cancers_alone_is_refused(tmp_path):
    lines = ["patient_id,label,image,slices"]
    for index in range(8):
        chest, positions = Chest.random(index, index % 2), np.arange(-20, 20, 5)
        write_series(tmp_path / str(index), [chest.slice(z, 64) for z in positions], positions)
        lines.append(f"{index},{index % 2},{index},{'4-6' if index % 2 else ''}")
    (tmp_path / "m.csv").write_text("\n".join(lines))
    with pytest.raises(SystemExit, match="0 of 4 malignant cases and 4 of 4 others are whole volumes"):
        run_small(tmp_path / "m.csv", tmp_path / "study")


def test_a_folder_in_which_no_epoch_finished_takes_corrected_settings(manifest, tmp_path):
    with pytest.raises(SystemExit, match="diverged"):
        run_small(manifest, tmp_path, learning_rate=1e30, seed=1)
    assert result(run_small(manifest, tmp_path, run_id="fit", max_epochs=1))["best_epoch"] == 1


def test_real_files_run_to_a_report(real_data, real_dicom, tmp_path):
    """The labels are arbitrary."""
    images = [real_dicom / "acrin_flt_breast_013", real_dicom / "rider_pilot_0109"]
    images += sorted((real_dicom / "single_slices_dicom").iterdir())[:4]
    images += sorted((real_data / "ct/png_mediastinal_derived").iterdir())[-3:]
    images += sorted((real_data / "ct/jpg_lung_window_iqoth").iterdir())[:3]
    lines = [f"{index},{index % 2},{image}" for index, image in enumerate(images)]
    (tmp_path / "m.csv").write_text("\n".join(["patient_id,label,image", *lines]))
    study = run_small(tmp_path / "m.csv", tmp_path / "study", max_epochs=1)
    assert predictions(study).query("partition == 'test'")["probability"].between(0, 1).sum() == len(images)
    assert "synthetic" not in (study / "report.html").read_text().lower()


@pytest.mark.cuda
def test_a_study_runs_on_cuda(manifest, tmp_path):
    run_small(manifest, tmp_path, ["paper.json"], device="cuda")
    assert predictions(tmp_path)["probability"].between(0, 1).all()
