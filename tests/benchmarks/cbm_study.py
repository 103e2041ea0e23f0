"""A small CBM study through the bundle, from the files to its report. Neither side registers."""

import json

import monai.bundle
import timm
import torch

import monai_breast.study.runner  # noqa: F401  (imports are timed on neither side)
from monai_breast.bundle_paths import bundle_path
from monai_breast.data.boxes import read_markups
from monai_breast.data.concepts import read_bank
from monai_breast.data.manifest import read_manifest
from monai_breast.data.splits import make_folds
from monai_breast.phantoms.breast_mri import write_cohort

PATIENTS, FOLDS, EPOCHS = 60, 3, 8
DEFAULT_NETWORK = {"encoder": "planes", "image_size": 48, "width": 256, "batch_size": 16}
PAPER_NETWORK = {"encoder": "volume", "image_size": 128, "width": 1280, "batch_size": 4}
NETWORK = PAPER_NETWORK if torch.cuda.is_available() else DEFAULT_NETWORK  # a CPU takes 9 s a lesion for the paper's


def prepare(folder):
    manifest = write_cohort(folder, PATIENTS)
    cases = read_manifest(manifest, "cbm").cases
    folds = make_folds(cases, protocol="holdout", count=FOLDS, test_share=0.2, balanced_test=False)
    for case in cases:
        if isinstance(case["box"], str):
            case["box"] = read_markups(folder / case["box"]).points()[[0, -1]].ravel().tolist()
    job = {
        "settings": {"manifest": str(manifest), "fold_count": FOLDS, "max_epochs": EPOCHS} | NETWORK,
        "folds": [fold.partition(cases) for fold in folds.values()],
        "bank": read_bank(bundle_path("cbm") / "configs/concepts.csv"),
    }
    (folder / "job.json").write_text(json.dumps(job))
    torch.save(timm.create_model("efficientnet_b0.ra_in1k", pretrained=True).state_dict(), folder / "imagenet.pt")


def run(folder):
    monai.bundle.run(
        config_file=str(bundle_path("cbm") / "configs/train.json"),
        output_dir=str(folder / "study"),
        encoder_weights=str(folder / "imagenet.pt"),
        register=False,
        **json.loads((folder / "job.json").read_text())["settings"],
    )


def compare(folder):
    """Both sides did the same work. Their random draws differ, so their losses only come close."""
    plain = json.loads((folder / "plain.json").read_text())
    for fold, theirs in enumerate(plain):
        ours = json.loads((folder / f"study/arms/cbm/fold_{fold}/result.json").read_text())
        assert sum(row["partition"] == "test" for row in ours["predictions"]) == len(theirs["test"])
        assert len(ours["history"]) == len(theirs["losses"]) == EPOCHS
        assert abs(ours["history"][-1]["train_loss"] / theirs["losses"][-1] - 1) < 0.2
