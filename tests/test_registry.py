import os
import shutil
import sys
from pathlib import Path

import mlflow
import pandas as pd
import pytest
import requests

from monai_breast.cli import main
from monai_breast.serving.predictor import Predictor
from tests.servers import serving
from tests.studies import load

MLFLOW = [sys.executable, "-m", "mlflow"]


def test_a_version_is_linked_to_its_studys_run_and_holds_only_the_model(study, model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{shutil.copy(study / 'mlflow.db', tmp_path)}")
    (shutil.copytree(model, tmp_path / "model") / "predictions.csv").write_text("case_id\nPlantedname\n")
    for alias in ("champion", "candidate"):
        assert main(["register", "model", "--name", "ct.v", "--alias", alias]) == 0
    assert "models:/ct.v@candidate is version 2. [synthetic]" in capsys.readouterr().out
    client = mlflow.MlflowClient()
    version = client.get_model_version_by_alias("ct.v", "champion")
    run = client.get_run(version.run_id)
    assert (int(version.version), version.tags["synthetic"]) == (1, "true")
    assert run.info.run_id in load(study / "mlflow_runs.json").values() and "baa_mil/test/auroc" in run.data.metrics
    stored = Path(mlflow.artifacts.download_artifacts("models:/ct.v/1", dst_path=str(tmp_path / "stored")))
    assert not list(stored.rglob("predictions.csv"))
    needs = (stored / "requirements.txt").read_text()
    assert "monai==" in needs and "monai-breast" not in needs
    assert mlflow.models.get_model_info("models:/ct.v/1").signature.inputs.required_input_names() == ["image"]

    assert Predictor("models:/ct.v@champion").record["version"] == Predictor(model).record["version"]
    assert main(["register", "models:/ct.v/1", "--name", "copy"]) == 0
    for wrong in (["--name", "a/b"], ["--name", "a", "--alias", "latest"]):
        assert main(["register", "model", *wrong]) == 1
    assert main(["predict", "models:/ct.v@absent", "a.png", "-o", "out"]) == 1
    assert "models:/ct.v@absent cannot be fetched" in capsys.readouterr().err


def test_a_real_server_stores_a_model_and_mlflow_serves_it(manifest, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    images = list(map(str, sorted(manifest.parent.glob("*.png"))[:2]))
    rows = [{"patient_id": 7, "image": images[0]}, {"image": "absent.png"}, {"patient_id": 7, "image": images[1]}]
    with serving([*MLFLOW, "server", "--workers", 1], "/health") as store:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", store)
        assert main(["register", str(model), "--name", "ct"]) == 0
        client = mlflow.MlflowClient()
        run = client.get_run(client.get_model_version_by_alias("ct", "champion").run_id)
        record = load(model / "configs/metadata.json")["model"]
        assert run.data.tags["study_run"] == record["study_run"]
        assert run.data.metrics["baa_mil/test/auroc"] == record["results"]["test"]["auroc"]["value"]
        assert main(["predict", "models:/ct@champion", images[0], "-o", "out"]) == 0
        with serving(
            [*MLFLOW, "models", "serve", "-m", "models:/ct@champion", "--env-manager", "local"], "/ping"
        ) as url:
            reply = requests.post(f"{url}/invocations", json={"dataframe_records": rows})
    first, bad, last = reply.json(parse_constant=pytest.fail)["predictions"]
    predictor = Predictor(model, "cpu")
    assert first == last and (first["case_id"], first["note"]) == ("7", "synthetic")
    assert first["score"] == pytest.approx(predictor({"image": images}, explain=False).score, abs=1e-5)
    assert (bad["status"], bad["probability"]) == ("cannot assess", None) and "does not exist" in bad["reason"]
    assert pd.read_csv("out/predictions.csv")["score"].item() == pytest.approx(predictor({"image": images[0]}).score)
