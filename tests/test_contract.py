"""Every route gives one answer."""

import json
import subprocess
import sys

import cv2
import monai.bundle
import onnxruntime
import pandas as pd
import pydicom
import pytest
import torch
from pydicom.uid import DigitalMammographyXRayImageStorageForPresentation
from scipy.special import expit, logit

from monai_breast.cli import main
from monai_breast.data.boxes import Box, as_markups
from monai_breast.data.manifest import read_manifest
from monai_breast.data.model_folder import ModelFolder
from monai_breast.serving.model_source import shipped_model
from monai_breast.serving.predictor import Predictor
from monai_breast.serving.pyfunc import RegisteredModel
from tests.dicom_files import dataset, save
from tests.servers import labelling
from tests.studies import load, predictions, small

BUNDLES = ("baa_mil", "cem", "cbm")
FRESH_PROCESS = """
import sys, mlflow, pandas
answer = mlflow.pyfunc.load_model("models:/m@champion").predict(pandas.read_csv(sys.argv[1]))
assert "code" in sys.modules["monai_breast"].__file__
answer.to_csv(sys.argv[2])
"""
# Ours, not MONAI's, which needs a network: the keys that the bundle specification requires.
REQUIRED = "schema version monai_version pytorch_version numpy_version required_packages_version task description"
TENSOR = {"required": ["type", "format", "num_channels", "spatial_shape", "dtype", "value_range"]}
FORMATS = {"required": ["inputs", "outputs"], "additionalProperties": {"additionalProperties": TENSOR}}
SCHEMA = {"required": [*REQUIRED.split(), "authors", "copyright"], "properties": {"network_data_format": FORMATS}}


def real_study(request, bundle, folder):
    """A folder of real DICOM, its manifest's row, and the options that Deploy needs."""
    if bundle == "baa_mil":
        study = request.getfixturevalue("real_dicom") / "acrin_flt_breast_013"
        return study, {"image": study}, []
    if bundle == "cem":  # the public CEM images are JPEG files
        pixels = cv2.imread(str(min(request.getfixturevalue("real_data").glob("cem/cdd_cesm/cm_512/**/*MLO*"))), 0)
        tags = {"Modality": "MG", "SOPClassUID": DigitalMammographyXRayImageStorageForPresentation}
        tags |= {
            "ImageType": ["DERIVED", "PRIMARY", "", "RECOMBINED"],
            "ViewPosition": "MLO",
            "StudyInstanceUID": "1.2",
        }
        return folder / "dicom", {"image": save(dataset(pixels, **tags), folder / "dicom/a")}, []
    study, box = request.getfixturevalue("real_mri")["duke"]
    (markups := folder / "box.mrk.json").write_text(json.dumps(as_markups(Box.from_millimetres(box), "lesion")))
    return study, {"dce": study, "box": markups}, ["--box", markups]


def run(*arguments):
    assert main(list(map(str, arguments))) == 0


@pytest.mark.parametrize("bundle", BUNDLES)
def test_a_real_input_gets_one_probability_on_every_route(request, bundle, tmp_path, monkeypatch):
    phantoms, study, model = small(request, bundle)
    predictor, cases = Predictor(model, "cpu"), {one["case_id"]: one for one in read_manifest(phantoms, bundle).cases}
    tested = predictions(study).query("partition == 'test'")
    names = tested["case_id"].unique()
    scored = dict(zip(names, predictor.each([cases[name] for name in names], explain=False), strict=True))
    for row in tested.itertuples():
        assert scored[row.case_id].member_scores[int(row.fold)] == pytest.approx(row.probability, abs=1e-5)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/registry.db")
    dicom, row, options = real_study(request, bundle, tmp_path)
    pd.DataFrame([{"case_id": 17} | row]).to_csv(sheet := tmp_path / "m.csv", index=False)
    monai.bundle.run(
        config_file=str(model / "configs/inference.json"), manifest="m.csv", output_dir="bundle", device="cpu"
    )
    run("predict", model, sheet, "-o", "folder", "--device", "cpu")
    run("register", model, "--name", "m")
    run("predict", "models:/m@champion", sheet, "-o", "uri", "--device", "cpu")
    (elsewhere := tmp_path / "pyfunc").mkdir()
    subprocess.run([sys.executable, "-c", FRESH_PROCESS, sheet, "predictions.csv"], cwd=elsewhere, check=True)
    run("deploy", "run", model, dicom, "-o", "deploy", "--device", "cpu", *options)

    answers = {name: pd.read_csv(f"{name}/predictions.csv").iloc[0] for name in ("bundle", "folder", "uri", "pyfunc")}
    (answers["deploy"],) = load(tmp_path / "deploy/result.json")["cases"]
    if bundle == "cbm":
        with labelling(sheet, "--model", "models:/m@champion", "--device", "cpu") as client:
            answers["label"] = client.save_label("17", str(row["box"]))["report"]
    expected = answers["bundle"]
    assert 0 < expected["probability"] < 1
    for one in answers.values():  # the score too, since a small model's calibration is nearly flat
        assert [one["probability"], one["score"]] == pytest.approx(
            [expected["probability"], expected["score"]], abs=1e-5
        )
        assert (one["call"], one["note"]) == (expected["call"], "synthetic")
    group = pydicom.dcmread("deploy/report.dcm").ContentSequence[-1].ContentSequence[0].ContentSequence
    (coded,) = (one.MeasuredValueSequence[0] for one in group if one.ConceptNameCodeSequence[0].CodeValue == "111047")
    assert float(coded.NumericValue) / 100 == pytest.approx(expected["probability"], abs=1e-5)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("bundle", BUNDLES)
def test_monais_own_tools_verify_and_export_a_model(request, bundle, tmp_path, monkeypatch):
    phantoms, _, model = small(request, bundle)
    ModelFolder(model).copy_to(tmp_path)
    monkeypatch.chdir(tmp_path)
    config = load(tmp_path / "configs/inference.json")
    config["network_def"]["calibration"] = [3, -2]  # a small model's own is nearly flat
    (tmp_path / "configs/inference.json").write_text(json.dumps(config))
    (tmp_path / "schema.json").write_text(json.dumps(SCHEMA))
    monai.bundle.verify_metadata(meta_file="configs/metadata.json", filepath="schema.json")
    monai.bundle.verify_net_in_out("network_def", "configs/metadata.json", "configs/inference.json")
    monai.bundle.ckpt_export(config_file="configs/inference.json")
    monai.bundle.onnx_export(args_file="configs/onnx.json")
    script, metadata, _ = monai.data.load_net_with_metadata("models/model.ts")
    session = onnxruntime.InferenceSession("models/model.onnx")
    assert (metadata["model"]["marks"], session.get_outputs()[0].name) == (["synthetic"], "synthetic_probability")

    predictor, cases = Predictor(model, "cpu"), read_manifest(phantoms, bundle).cases[:4]
    cases += [cases[0] | {"t2": None, "dwi": None, "adc": None}] * (bundle == "cbm")
    inputs = list(map(predictor.network_input, cases))
    assert bundle != "baa_mil" or len({one.shape for one in inputs}) > 1
    for case, one in zip(cases, inputs, strict=True):
        scored = predictor(case, explain=False)
        assert predictor.members(one).item() == pytest.approx(scored.probability, abs=1e-5)
        for output in (script(torch.cat([one, one]))[1], torch.tensor(session.run(None, {"image": one.numpy()})[0])):
            assert output.item() == pytest.approx(expit(3 * logit(scored.score) - 2), abs=1e-5)


def test_a_model_whose_members_are_a_plain_list_still_opens(model, manifest, tmp_path):
    ModelFolder(model).copy_to(tmp_path)
    config = load(tmp_path / "configs/inference.json")
    config["network_def"] = {"_target_": "torch.nn.ModuleList", "modules": config["network_def"]["modules"]}
    (tmp_path / "configs/inference.json").write_text(json.dumps(config))
    case = read_manifest(manifest, "baa_mil").cases[0]
    assert Predictor(tmp_path)(case, explain=False).probability == Predictor(model)(case, explain=False).probability > 0


def test_an_exam_is_read_together_on_every_route(cem_manifest, tmp_path):
    tags = {"Modality": "MG", "ImageType": ["DERIVED", "PRIMARY", "", "RECOMBINED"], "StudyInstanceUID": "1.2"}
    for at, path in enumerate(sorted(cem_manifest.parent.glob("*001_*"))):
        side, view = path.stem.split("_")[1:]
        save(dataset(cv2.imread(str(path), 0), ImageLaterality=side, ViewPosition=view, **tags), tmp_path / f"in/{at}")
    run("predict", "cem", tmp_path / "in", "-o", tmp_path / "folder")
    run("deploy", "run", "cem", tmp_path / "in", "-o", tmp_path / "deploy")
    expected = pd.read_csv(tmp_path / "folder/predictions.csv")["probability"].tolist()
    assert expected[0] == expected[1] != expected[2] == expected[3]
    deployed = [case["probability"] for case in load(tmp_path / "deploy/result.json")["cases"]]
    served = RegisteredModel(shipped_model()).predict(pd.DataFrame({"image": map(str, sorted(tmp_path.glob("in/*")))}))
    assert [*deployed, *served["probability"]] == pytest.approx(2 * expected, abs=1e-5)
