import shutil

import cv2
import numpy as np
import pandas as pd
import pytest
import timm
import torch
from safetensors.torch import save_file
from sklearn.metrics import average_precision_score, roc_auc_score, roc_curve

from monai_breast.cli import main
from monai_breast.data.study_folder import StudyFolder
from monai_breast.engines.images import Undersampler
from monai_breast.networks.encoders import PretrainedEncoder
from monai_breast.networks.lean_relu6 import LeanReLU6
from monai_breast.reports.results import StudyResults
from monai_breast.study.arms import first_arm
from tests.studies import load, predictions, result, run_small_cem, same_weights, weights


def test_the_test_result_is_the_ensembles_at_the_pooled_youden_threshold(cem_study):
    rows, reported = predictions(cem_study), load(cem_study / "metrics.json")["cem"]["test"]
    validation = rows.query("partition == 'validation'")
    test = rows.query("partition == 'test'").groupby(["case_id", "patient_id"], as_index=False)
    test = test[["label", "probability"]].mean()
    assert validation["case_id"].is_unique
    assert not set(validation["patient_id"]) & set(test["patient_id"])
    assert len(validation) + len(test) == 48
    assert reported["auroc"]["value"] == pytest.approx(roc_auc_score(test["label"], test["probability"]))
    assert reported["auprc"]["value"] == pytest.approx(average_precision_score(test["label"], test["probability"]))

    threshold = StudyResults(StudyFolder(cem_study)).ensemble_threshold("cem")
    validation = pd.DataFrame(row for fold in (0, 1) for row in result(cem_study, fold, "cem")["predictions"])
    validation = validation.query("partition == 'validation'")
    false, true, _ = roc_curve(validation["label"], validation["probability_one_breast"])
    called = (validation["probability_one_breast"] >= threshold).groupby(validation["label"]).mean()
    assert called[1] - called[0] == pytest.approx((true - false).max())
    assert reported["accuracy"]["value"] == pytest.approx(((test["probability"] >= threshold) == test["label"]).mean())


def test_test_images_change_nothing_and_validation_images_no_histogram(cem_manifest, cem_study, tmp_path):
    copied = shutil.copytree(cem_manifest.parent, tmp_path / "images")
    fold = load(cem_study / "splits.json")["0"]
    for side in ("test", "validation"):
        for path in (path for patient in fold[side] for path in copied.glob(f"{patient}_*.png")):
            cv2.imwrite(str(path), np.sqrt(cv2.imread(str(path), 0) * 255.0).astype(np.uint8))
        again = run_small_cem(copied / "manifest.csv", tmp_path / side, run_id="fit")
        assert result(again, 0, "cem")["fitted"] == result(cem_study, 0, "cem")["fitted"]
    assert same_weights(weights(tmp_path / "test", 0, "cem"), weights(cem_study, 0, "cem"))
    assert result(tmp_path / "test", 0, "cem")["thresholds"] == result(cem_study, 0, "cem")["thresholds"]
    assert result(cem_study, 0, "cem")["fitted"] != result(cem_study, 1, "cem")["fitted"]


@pytest.mark.parametrize("frozen_epochs", [0, 1])
def test_the_backbone_trains_only_after_the_warm_up_and_at_its_own_rate(frozen_epochs, cem_manifest, tmp_path):
    """AdamW's first step moves each weight by its learning rate, and there is one step here."""
    settings = {"max_epochs": 1, "frozen_epochs": frozen_epochs, "batch_size": 64, "only_arms": "mobilenetv2_raw"}
    study = run_small_cem(cem_manifest, tmp_path, ["paper.json"], run_id="fit", **settings)
    trained = weights(study, 0, "mobilenetv2_raw")
    before = timm.create_model("mobilenetv2_100.ra_in1k", pretrained=True).conv_stem.weight
    moved = (trained["encoder.body.conv_stem.weight"] - before).abs().max().item()
    assert moved == pytest.approx(0 if frozen_epochs else 3e-5, rel=0.02)


def test_the_papers_representations_are_compared_with_its_tests(cem_manifest, tmp_path):
    study = run_small_cem(cem_manifest, tmp_path, ["paper.json"], only_arms="mobilenet", max_epochs=1)
    scores = predictions(study).groupby("arm")["probability"].sum()
    assert sorted(scores.index) == ["mobilenetv2_enhanced", "mobilenetv2_masked", "mobilenetv2_raw"]
    assert scores.is_unique
    page = (study / "report.html").read_text()
    assert all(word in page for word in ("DeLong", "McNemar", "Wilcoxon", "AUPRC", "they are not independent"))
    assert "synthetic-0" not in page
    with pytest.raises(SystemExit, match="Did you mean 'vgg16_raw'"):
        run_small_cem(cem_manifest, tmp_path, ["paper.json"], only_arms="vg16_raw")


@pytest.mark.parametrize(("radius", "message"), [(15, "not of lesions"), (110, "to both classes alike")])
def test_masks_for_the_cancers_alone_are_refused(radius, message, cem_manifest, tmp_path):
    cv2.imwrite(str(tmp_path / "mask.png"), cv2.circle(np.zeros((192, 128), np.uint8), (64, 96), radius, 255, -1))
    rows = pd.read_csv(cem_manifest).assign(image=lambda rows: f"{cem_manifest.parent}/" + rows["image"])
    rows.assign(mask=np.where(rows["label"] == "malignant", "mask.png", "")).to_csv(tmp_path / "m.csv")
    with pytest.raises(SystemExit, match=f"12 of 12 malignant cases and 0 of 36 others.*{message}"):
        run_small_cem(tmp_path / "m.csv", tmp_path / "study")


def test_the_papers_vgg16_keeps_its_two_hidden_layers():
    arm = first_arm("cem", ["paper.json"], {"only_arms": "vgg16_masked", "encoder_def#pretrained": False})
    with torch.device("meta"):
        network = arm.parser().get_parsed_content("network_def")
        assert network.encoder.embed(network.feature_maps(torch.zeros(2, 1, 224, 224))).shape == (2, 4096)
    assert sum(part.numel() for part in network.parameters()) == 138_357_544 - 998 * 4097  # less 998 ImageNet classes


def test_the_lean_activations_give_timms_outputs_and_gradients():
    ours = PretrainedEncoder("mobilenetv2_100.ra_in1k", frozen_norm=False).body
    theirs = timm.create_model("mobilenetv2_100.ra_in1k", pretrained=True, num_classes=0)
    images = torch.rand(4, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    assert sum(isinstance(layer, LeanReLU6) for layer in ours.modules()) == 32
    for network in (ours, theirs):
        network(images).square().sum().backward()
    torch.testing.assert_close(*([part.grad for part in one.parameters()] for one in (ours, theirs)), rtol=0, atol=0)
    assert torch.equal(ours.eval()(images), theirs.eval()(images))


def test_weights_load_from_a_file_or_a_folder(tmp_path):
    own = timm.create_model("mobilenetv2_100")
    save_file(own.state_dict(), tmp_path / "mobilenetv2_100.ra_in1k.safetensors")
    for source in (tmp_path, *tmp_path.iterdir()):
        loaded = PretrainedEncoder("mobilenetv2_100.ra_in1k", weights=source)
        assert torch.equal(loaded.body.conv_stem.weight, own.conv_stem.weight)


def test_undersampling_keeps_every_rare_case_and_draws_the_others_afresh():
    torch.manual_seed(0)
    sampler = Undersampler([{"label": int(index < 5)} for index in range(50)], ratio=2)
    first, second = set(sampler), set(sampler)
    assert len(first) == len(second) == len(sampler) == 15
    assert first != second
    assert first & second >= set(range(5))


def test_the_preview_of_raw_input_shows_it_and_still_writes_masks(cem_manifest, tmp_path):
    pd.read_csv(cem_manifest)[:1].assign(image=lambda rows: f"{cem_manifest.parent}/" + rows["image"]).to_csv(
        tmp_path / "one.csv"
    )
    assert main(["preview", "cem", str(tmp_path / "one.csv"), "-o", str(tmp_path)]) == 0
    source = cv2.imread(str(cem_manifest.parent / "synthetic-000_L_CC.png"), 0)
    source = source[np.ix_(source.any(axis=1), source.any(axis=0))]
    shown = cv2.imread(str(tmp_path / "preview_pictures/case0_0.png"), 0)[-224:, -224:]
    assert np.corrcoef(shown.ravel(), cv2.resize(source, (224, 224)).ravel())[0, 1] > 0.99
    assert (tmp_path / "masks/synthetic-000_L_CC.png").is_file()


@pytest.mark.cuda
def test_a_study_trained_on_cuda_predicts_alike_on_both_devices(cem_manifest, tmp_path):
    study = run_small_cem(cem_manifest, tmp_path / "study", device="cuda")
    assert main(["export", str(study), "-o", str(tmp_path / "model")]) == 0
    for device in ("cpu", "cuda"):
        assert (
            main(
                [
                    "predict",
                    str(tmp_path / "model"),
                    str(cem_manifest),
                    "-o",
                    str(tmp_path / device),
                    "--device",
                    device,
                ]
            )
            == 0
        )
    scores = [pd.read_csv(tmp_path / device / "predictions.csv")["score"] for device in ("cpu", "cuda")]
    np.testing.assert_allclose(*scores, atol=0.02)
