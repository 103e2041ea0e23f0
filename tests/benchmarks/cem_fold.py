"""One fold of the masked MobileNetV2 through the bundle: checks, preprocessing, MLflow, training and scoring."""

import json

import monai.bundle
import timm
import torch

import monai_breast.study.runner  # noqa: F401  (imports are timed on neither side)
from monai_breast.bundle_paths import bundle_path
from monai_breast.data.manifest import read_manifest
from monai_breast.data.splits import make_folds
from monai_breast.phantoms.mammograms import write_cohort

PATIENTS, EPOCHS, FROZEN_EPOCHS = 100, 11, 5  # the shortest fold of the paper's recipe: its warm-up, then its patience


def prepare(folder):
    write_job(folder, write_cohort(folder, PATIENTS, height=640))


def write_job(folder, manifest, seed=42):
    fold = make_folds(read_manifest(manifest, "cem").cases, protocol="holdout", seed=seed)["0"]
    job = {"manifest": str(manifest), "max_epochs": EPOCHS, "frozen_epochs": FROZEN_EPOCHS, "seed": seed}
    (folder / "job.json").write_text(json.dumps({"settings": job, "fold": vars(fold)}))
    torch.save(timm.create_model("mobilenetv2_100.ra_in1k", pretrained=True).state_dict(), folder / "imagenet.pt")


def run(folder):
    configs = bundle_path("cem") / "configs"
    monai.bundle.run(
        "fit",
        config_file=[str(configs / "train.json"), str(configs / "paper.json")],
        only_arms="mobilenetv2_masked",
        output_dir=str(folder / "study"),
        encoder_weights=str(folder / "imagenet.pt"),
        **json.loads((folder / "job.json").read_text())["settings"],
    )


def compare(folder):
    """Both sides did the same work. Their random draws differ, so their losses only come close."""
    ours = json.loads((folder / "study/arms/mobilenetv2_masked/fold_0/result.json").read_text())
    plain = json.loads((folder / "plain.json").read_text())
    assert sum(row["partition"] == "test" for row in ours["predictions"]) == len(plain["test"])
    assert len(ours["history"]) == len(plain["losses"]) == EPOCHS
    assert abs(ours["history"][-1]["train_loss"] - plain["losses"][-1]) < 0.15
