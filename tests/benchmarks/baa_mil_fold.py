"""One fold at the paper's size through the bundle: checks, cropping, MLflow, training, scoring and saliency."""

import json

import monai.bundle
import torch

import monai_breast.study.runner  # noqa: F401  (imports are timed on neither side)
from monai_breast.bundle_paths import bundle_path
from monai_breast.phantoms.chest_ct import write_cohort

PATIENTS, EPOCHS = 89, 30 if torch.cuda.is_available() else 2


def prepare(folder):
    manifest = write_cohort(folder, PATIENTS, size=512)
    (folder / "job.json").write_text(json.dumps({"manifest": str(manifest), "epochs": EPOCHS}))


def run(folder):
    job, configs = json.loads((folder / "job.json").read_text()), bundle_path("baa_mil") / "configs"
    (folder / "one_arm.json").write_text(json.dumps({"arms": {"baa_mil": {}}}))
    monai.bundle.run(
        "fit",
        config_file=[str(configs / "train.json"), str(configs / "paper.json"), str(folder / "one_arm.json")],
        manifest=job["manifest"],
        output_dir=str(folder / "study"),
        max_epochs=job["epochs"],
        patience=job["epochs"],
    )


def compare(folder):
    """Both sides did the same work. Their random draws differ, so their losses only come close."""
    ours = json.loads((folder / "study/arms/baa_mil/fold_0/result.json").read_text())
    plain = json.loads((folder / "plain.json").read_text())
    assert {row["patient_id"] for row in ours["predictions"] if row["partition"] == "test"} == set(plain["test"])
    assert len(ours["history"]) == len(plain["losses"]) == EPOCHS
    assert abs(ours["history"][-1]["train_loss"] - plain["losses"][-1]) < 0.2
