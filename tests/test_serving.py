import os
import shutil
import subprocess
import sys
from pathlib import Path

import monai.bundle
import numpy as np
import pandas as pd
import pytest
import torch

from monai_breast.bundle_paths import bundle_path
from monai_breast.cli import main
from monai_breast.data.study_folder import StudyFolder
from monai_breast.errors import InputError
from monai_breast.reports.results import StudyResults
from monai_breast.serving.frozen import freeze_fold
from monai_breast.serving.predictor import Predictor
from tests.studies import load, result, run_small, small


@pytest.fixture(scope="module", params=["baa_mil", "cem"])
def exported(request):
    """A bundle's name, manifest, study and model."""
    return request.param, *small(request, request.param)


def predict(model, output, *inputs):
    status = main(["predict", str(model), *map(str, inputs), "-o", str(output)])
    return status, pd.read_csv(output / "predictions.csv", dtype={"case_id": str}).set_index("case_id")


def some_images(manifest, count=2):
    return sorted(manifest.parent.glob("*.png"))[:count]


def test_calls_follow_the_studys_threshold_and_probabilities_its_calibration(exported, tmp_path):
    bundle, manifest, study, model = exported
    rows = pd.read_csv(manifest)[:8]
    rows.assign(image=f"{manifest.parent}/" + rows["image"]).drop(columns="label").to_csv(tmp_path / "m.csv")
    status, table = predict(model, tmp_path / "out", tmp_path / "m.csv")
    record = load(model / "configs/metadata.json")["model"]
    assert (status, list(table)[:3], set(table["note"])) == (0, ["probability", "call", "status"], {"synthetic"})
    assert (table["call"] == (table["score"] >= StudyResults(StudyFolder(study)).ensemble_threshold(bundle))).all()
    assert (table["call"] == (table["probability"] >= record["threshold"])).all()
    odds = (table["score"] / (1 - table["score"])) ** record["calibration"]["slope"]
    odds *= np.exp(record["calibration"]["intercept"])
    np.testing.assert_allclose(table["probability"], odds / (1 + odds))
    for page in table["page"]:
        assert all(text in (tmp_path / "out" / page).read_text() for text in ("Synthetic", "data:image/jpeg"))


def test_a_model_holds_no_id_path_or_expression(exported):
    _, manifest, study, model = exported
    files = {path.relative_to(model).as_posix(): path.read_bytes() for path in model.rglob("*") if path.is_file()}
    configs = [f"configs/{name}" for name in ("inference.json", "logging.conf", "metadata.json", "onnx.json")]
    assert sorted(files) == [*configs, "docs/README.md", "models/model.pt"]
    private = [
        "synthetic-0",
        study.name,
        manifest.parent.name,
        str(Path.home() / ".cache"),
        str(bundle_path("cem").parent),
    ]
    private += load(study / "study.json")["fingerprint"].values()
    assert [text for text in private for content in files.values() if text.encode() in content] == []
    assert not any(start in files["configs/inference.json"] for start in (b'"$', b'"@'))
    auroc = next(iter(load(study / "metrics.json").values()))["test"]["auroc"]["value"]
    assert f"AUROC {auroc:.3f}" in files["docs/README.md"].decode()


def test_the_models_own_config_runs_offline_from_another_directory(exported, tmp_path):
    bundle, manifest, _, model = exported
    moved = shutil.copytree(model, tmp_path / "moved")
    (tmp_path / "m.csv").write_text("\n".join(["image", *map(str, some_images(manifest))]))
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    command = ["-m", "monai.bundle", "run", "--config_file", moved / "configs/inference.json", "--manifest", "m.csv"]
    subprocess.run([sys.executable, *command], cwd=tmp_path, env=offline, check=True)
    template = str(bundle_path(bundle) / "configs/inference.json")
    settings = {"config_file": template, "manifest": str(tmp_path / "m.csv"), "output_dir": str(tmp_path / "template")}
    monai.bundle.run(model=str(model), **settings)
    _, direct = predict(model, tmp_path / "direct", *some_images(manifest))
    for route in ("predictions", "template"):
        np.testing.assert_allclose(pd.read_csv(tmp_path / route / "predictions.csv")["score"], direct["score"], 1e-5)
    if bundle != "cem":  # which ships a model
        with pytest.raises(SystemExit, match="Give --model"):
            monai.bundle.run(**settings)
    with pytest.raises(SystemExit, match="Did you mean 'model'"):
        monai.bundle.run(modle=str(model), **settings)


def test_a_bad_case_gets_a_reason_and_the_rest_are_scored(exported, tmp_path):
    _, manifest, _, model = exported
    (tmp_path / "bad.png").write_text("text")
    (tmp_path / "m.csv").write_text(f"case_id,image\n=a,bad.png\n../<b>,{some_images(manifest)[0]}\nc,absent.png\nd,\n")
    status, table = predict(model, tmp_path / "out", tmp_path / "m.csv")
    assert (status, list(table.index)) == (0, ["'=a", "../<b>", "c", "d"])
    assert table["status"].tolist() == ["cannot assess", "ok", "cannot assess", "cannot assess"]
    assert table["probability"].notna().tolist() == table["reason"].isna().tolist() == [False, True, False, False]
    assert len(list((tmp_path / "out/cases").iterdir())) == 4
    assert "<b></a>" not in (tmp_path / "out/index.html").read_text()
    assert predict(model, tmp_path / "none", tmp_path / "bad.png")[0] == 1


def test_nothing_is_overwritten(exported, tmp_path):
    _, manifest, study, model = exported
    first, second = some_images(manifest)
    image = tmp_path / "image.png"
    assert predict(model, tmp_path, image)[1]["reason"].item() == "image.png: there is no such file."
    assert [predict(model, tmp_path, shutil.copy(source, image))[0] for source in (first, first, second)] == [0, 0, 1]
    assert main(["predict", str(model), str(first), "-o", str(study)]) == 1
    assert main(["export", str(study), "-o", str(tmp_path)]) == 1


class LeavesAFile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_weights_that_would_run_code_and_a_newer_format_are_refused(exported, tmp_path):
    model = shutil.copytree(exported[3], tmp_path / "model")
    torch.save({"weight": LeavesAFile(tmp_path / "ran")}, model / "models/model.pt")
    with pytest.raises(InputError, match="more than weights"):
        Predictor(model)
    assert not (tmp_path / "ran").exists()
    (model / "configs/metadata.json").write_text('{"model": {"format_version": 2}}')
    with pytest.raises(InputError, match="Upgrade"):
        Predictor(model)


def test_an_arm_must_be_named_and_keeps_its_nested_overrides(manifest, tmp_path, capsys):
    arms = {"a": {}, "b": {"encoder": "efficientnet_b0", "network_def#descriptor_size": 16, "window": [300, 20]}}
    study = run_small(manifest, tmp_path / "study", arms=arms, max_epochs=1)
    assert main(["export", str(study), "-o", str(tmp_path / "model")]) == 1
    assert "--arm: a, b" in capsys.readouterr().err
    assert main(["export", str(study), "-o", str(tmp_path / "model"), "--arm", "b"]) == 0
    config = load(tmp_path / "model/configs/inference.json")
    member = config["network_def"]["modules"][0]
    assert (member["descriptor_size"], member["encoder"]["pretrained"]) == (16, False)
    assert config["preprocessing"]["transforms"][-1]["window"] == [300, 20]


def test_a_path_in_the_preprocessing_is_not_exported(study):
    config = load(study / "arms/baa_mil/fold_0/train.json")
    config["train"]["deterministic_transforms"].append({"_target_": "SaveImaged", "output_dir": "/home/someone"})
    with pytest.raises(InputError, match="output_dir is a path"):
        freeze_fold(config, result(study)["fitted"], synthetic=True)
