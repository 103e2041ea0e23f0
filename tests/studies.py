"""Running small studies through MONAI, and reading what they leave."""

import json

import monai.bundle
import pandas as pd
import torch

from monai_breast.bundle_paths import bundle_path

CONFIGS = bundle_path("baa_mil") / "configs"
SMALL = {"image_size": 32, "max_epochs": 3, "fold_count": 2, "batch_size": 4, "device": "cpu", "precision": "fp32"}
SMALL_CBM = SMALL | {"max_epochs": 2, "width": 64, "min_examples": 1, "register": False, "plane_encoder#stages": 2}


def run_small(manifest, folder, overlays=(), bundle="baa_mil", **settings):
    files = [str(bundle_path(bundle) / "configs" / name) for name in ("train.json", *overlays)]
    monai.bundle.run(config_file=files, manifest=str(manifest), output_dir=str(folder), **SMALL | settings)
    return folder


def run_small_cem(manifest, folder, overlays=(), **settings):
    own = {"image_size": 64, "working_size": 96, "max_epochs": 2, "batch_size": 8, "protocol": "holdout"}
    return run_small(manifest, folder, overlays, "cem", **own | {"representation": "masked"} | settings)


def run_small_cbm(manifest, folder, overlays=(), **settings):
    return run_small(manifest, folder, overlays, "cbm", **SMALL_CBM | settings)


def small(request, bundle):
    """A bundle's fixtures: its manifest, study and model."""
    prefix = "" if bundle == "baa_mil" else f"{bundle}_"
    return [request.getfixturevalue(prefix + name) for name in ("manifest", "study", "model")]


def load(path):
    return json.loads(path.read_text())


def result(folder, fold=0, arm="baa_mil"):
    return load(folder / f"arms/{arm}/fold_{fold}/result.json")


def weights(folder, fold=0, arm="baa_mil"):
    return torch.load(folder / f"arms/{arm}/fold_{fold}/model.pt")


def predictions(folder):
    return pd.read_csv(folder / "predictions.csv", dtype={"fold": str, "case_id": str, "patient_id": str})


def same_weights(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


def edited(manifest, name, change):
    """A copy beside the manifest, so that its paths hold."""
    table = pd.read_csv(manifest, dtype=str)
    change(table)
    table.to_csv(manifest.with_name(name), index=False)
    return manifest.with_name(name)
