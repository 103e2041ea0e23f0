"""Its accuracy is in its card. It has trained on the patients at hand, so here they test only its consistency."""

import os
import subprocess
import sys
from pathlib import Path

import cv2
import monai.bundle
import numpy as np
import pandas as pd
import pytest

from monai_breast.bundle_paths import bundle_path
from monai_breast.cli import main
from monai_breast.serving.model_source import shipped_model
from monai_breast.serving.predictor import Predictor

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("source", [str(ROOT), f"git+{ROOT.as_uri()}"], ids=["wheel", "git"])
def test_it_predicts_offline_straight_after_install(source, cem_manifest, tmp_path):
    if source.startswith("git") and not (ROOT / ".git").exists():
        pytest.skip("this is no git checkout")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation", "--no-compile"]
    subprocess.run([*pip, "--target", site := tmp_path / "with space", source], check=True)
    assert sum(path.stat().st_size for path in (site / "monai_breast/bundles/cem/model").rglob("*")) < 25e6
    offline = os.environ | {"PYTHONPATH": str(site), "HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    command, options = [sys.executable, site / "bin/monai-breast"], {"cwd": tmp_path, "env": offline}
    assert str(site) in subprocess.check_output([*command, "path", "cem"], text=True, **options)
    subprocess.run(
        [*command, "predict", "cem", min(cem_manifest.parent.glob("*.png")), "-o", "out"], check=True, **options
    )
    assert 0 < pd.read_csv(tmp_path / "out/predictions.csv")["probability"].item() < 1
    assert "data:image/jpeg" in next(tmp_path.glob("out/cases/*")).read_text()


def test_originals_and_padded_copies_score_as_the_stretched_ones(real_data):
    predictor, folder = Predictor(shipped_model()), real_data / "cem/cdd_cesm"
    others = [*folder.glob("full_size/*_CM_*"), *sorted(folder.glob("malignant_padded_512/images/*"))[::20]]
    stretched = {path.stem.strip(): path for path in folder.glob("cm_512/*")}
    scores = np.array(
        [
            [predictor({"image": str(one)}, explain=False).probability for one in (path, stretched[path.stem.strip()])]
            for path in others
        ]
    )
    assert np.ptp(scores, axis=1).mean() < 0.05 and np.ptp(scores[:2], axis=1).max() < 0.15


def test_grey_air_and_a_frame_change_little(real_data, tmp_path):
    predictor, scores = Predictor("cem"), []
    for path in sorted(real_data.glob("cem/cdd_cesm/malignant_padded_512/images/*"))[::40]:
        pixels = np.pad(cv2.imread(str(path), 0), 40)
        for changed in (pixels, np.maximum(pixels, 14), np.pad(pixels, 3, constant_values=255)):
            cv2.imwrite(str(tmp_path / "a.png"), changed)
            scores.append(predictor({"image": str(tmp_path / "a.png")}, explain=False).probability)
    assert np.ptp(np.reshape(scores, (-1, 3)), axis=1).mean() < 0.08


def test_the_bundles_inference_uses_it_and_a_folder_of_its_name_is_ambiguous(
    cem_manifest, cem_model, tmp_path, monkeypatch, capsys
):
    image = min(cem_manifest.parent.glob("*.png"))
    monkeypatch.chdir(tmp_path)
    Path("m.csv").write_text(f"image\n{image}\n")
    expected = Predictor(shipped_model())({"image": str(image)}, explain=False).score
    for name, model in (("default", {}), ("named", {"model": "cem"})):
        config = str(bundle_path("cem") / "configs/inference.json")
        monai.bundle.run(config_file=config, manifest="m.csv", output_dir=name, **model)
        assert pd.read_csv(f"{name}/predictions.csv")["score"].item() == pytest.approx(expected)
    Path("cem").symlink_to(cem_model)
    assert main(["predict", "cem", "m.csv", "-o", "out"]) == 1
    assert "Write ./cem" in capsys.readouterr().err
