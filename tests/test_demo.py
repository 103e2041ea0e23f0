import subprocess
import sys

import cv2
import pandas as pd
from sklearn.metrics import roc_auc_score

from monai_breast.bundle_paths import bundle_path
from monai_breast.data.study_folder import StudyFolder
from monai_breast.reports.results import StudyResults
from tests.studies import CONFIGS, load


def test_the_readme_command_finds_masses_that_mean_intensity_does_not(tmp_path):
    command = [sys.executable, "-m", "monai.bundle", "run", "--config_file", CONFIGS / "train.json"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert [path.name for path in tmp_path.iterdir()] == ["runs"]
    study = tmp_path / "runs/baa_mil_synthetic"
    assert load(study / "metrics.json")["baa_mil"]["test"]["auroc"]["value"] >= 0.85

    (manifest,) = study.glob("phantom/*/manifest.csv")
    slices = pd.read_csv(manifest)
    slices["mean"] = [cv2.imread(str(manifest.parent / name)).mean() for name in slices["image"]]
    patients = slices.groupby("patient_id")[["label", "mean"]].mean()
    assert len(patients) >= 80
    assert 0.3 < roc_auc_score(patients["label"], patients["mean"]) < 0.7


def test_the_cem_bundle_learns_its_phantoms(tmp_path):
    command = [sys.executable, "-m", "monai.bundle", "run", "--config_file", bundle_path("cem") / "configs/train.json"]
    subprocess.run(command, cwd=tmp_path, check=True)
    auroc = load(tmp_path / "runs/cem_synthetic/metrics.json")["cem"]["test"]["auroc"]
    assert (auroc["value"] >= 0.85, auroc["note"]) == (True, "synthetic")


def test_the_cbm_bundle_reads_its_phantoms_concepts(tmp_path):
    command = [sys.executable, "-m", "monai.bundle", "run", "--config_file", bundle_path("cbm") / "configs/train.json"]
    subprocess.run(command, cwd=tmp_path, check=True)
    study = tmp_path / "runs/cbm_synthetic"
    auroc = load(study / "metrics.json")["cbm"]["test"]["auroc"]["value"]
    readouts = {name: one["auroc"].value for name, one in StudyResults(StudyFolder(study)).readouts("cbm").items()}
    assert readouts["size"] < 0.7 and 0.9 <= auroc <= readouts["corrected concepts"]
    concepts = pd.read_csv(study / "concept_metrics.csv").query("partition == 'test' and status == 'read from images'")
    assert len(concepts) == 13 and concepts["auroc"].mean() >= 0.85
