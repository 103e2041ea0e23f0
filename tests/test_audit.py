import shutil

import cv2
import monai.bundle
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.special import expit
from sklearn.metrics import brier_score_loss, roc_auc_score

from monai_breast.bundle_paths import bundle_path
from monai_breast.cli import main
from monai_breast.data.manifest import read_manifest
from monai_breast.errors import InputError
from monai_breast.serving.predictor import Predictor
from monai_breast.stats.bootstrap import Estimate
from monai_breast.stats.calibration import calibration_slope
from monai_breast.stats.covariates import compare_counts
from monai_breast.stats.decisions import predictive_values
from tests.dicom_files import dataset, save
from tests.studies import edited, load, predictions, run_small


def check(bundle, manifest, folder, *options):
    status = main(["check", bundle, str(manifest), "-o", str(folder), "--set", "fold_count=3", *options])
    return status, pd.read_csv(folder / "problems.csv"), pd.read_csv(folder / "shortcuts.csv", index_col=0)["value"]


def evaluate(bundle, model, manifest, folder, **settings):
    config = str(bundle_path(bundle) / "configs/evaluate.json")
    monai.bundle.run(config_file=config, model=str(model), manifest=str(manifest), output_dir=str(folder), **settings)
    return folder


def test_the_cohort_tests_are_the_mri_papers():
    assert compare_counts(pd.DataFrame([[140, 289], [567, 379]]))[0].endswith("= 86.99")
    assert compare_counts(pd.DataFrame([[285, 151], [314, 386], [84, 136], [29, 40]]))[0].endswith("= 62.63")
    assert compare_counts(pd.DataFrame([[3, 1], [1, 3]])) == ("Fisher", pytest.approx(0.4857, abs=1e-4))


def test_predictive_values_follow_bayes_rule():
    values = predictive_values(Estimate(0.9, np.array([])), Estimate(0.8, np.array([])), 0.1)
    assert [one.value for one in values] == pytest.approx([9 / 27, 72 / 73])


def test_the_calibration_slope_is_recovered_and_repeated_cases_do_not_narrow_it():
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, 4000)
    cases = pd.DataFrame({"probability": expit(logits), "label": 1 * (random.random(4000) < expit(logits / 2))})
    found = calibration_slope(cases := cases.assign(patient_id=range(4000)))
    assert found["low"] < 0.5 < found["high"] < found["low"] + 0.1
    assert calibration_slope(pd.concat([cases, cases])) == pytest.approx(found, rel=1e-3)


def test_check_lists_every_problem_at_once_and_exclusions_clear_them(cem_manifest, tmp_path):
    rows = pd.read_csv(cem_manifest).assign(image=lambda own: f"{cem_manifest.parent}/" + own["image"])
    first, second, third = (cv2.imread(rows["image"][at], 0) for at in range(3))
    cv2.imwrite(str(tmp_path / "smaller.jpg"), cv2.resize(first, (110, 150), interpolation=cv2.INTER_AREA))
    cv2.imwrite(str(tmp_path / "relabelled.jpg"), second)
    for name, pixels in (("a", third[::-1]), ("b", first[::-1])):
        save(dataset(pixels.copy(), Modality="MG", SOPInstanceUID="1.2.3.4"), tmp_path / name)
    (tmp_path / "broken.png").write_text("text")
    added = [
        ("new", "smaller.jpg"),
        (rows["patient_id"][1], "relabelled.jpg"),
        ("a", "a"),
        ("b", "b"),
        ("c", "absent.png"),
    ]
    more = pd.DataFrame([*added, ("d", "broken.png")], columns=["patient_id", "image"]).assign(label="malignant")
    more.loc[5, "label"] = "unsure"
    pd.concat([rows, more]).to_csv(tmp_path / "m.csv", index=False)

    status, problems, _ = check("cem", tmp_path / "m.csv", tmp_path / "check")
    expected = (
        "saved or resized again",
        "but another label",
        "same DICOM UID",
        "does not exist",
        "none of",
        "broken.png",
    )
    assert (status, len(problems)) == (1, 6) and all(problems["text"].str.contains(text).any() for text in expected)
    page = (tmp_path / "check/index.html").read_text()
    assert page.index("<em>") < page.index("</figure>")  # a case with a problem comes first
    own = str(tmp_path / "check/suggested_exclusions.csv")
    assert check("cem", tmp_path / "m.csv", tmp_path / "check", "--exclusions", own)[0] == 1
    suggested = shutil.copy(own, tmp_path)
    assert check("cem", tmp_path / "m.csv", tmp_path / "check", "--exclusions", suggested)[0] == 0


def test_an_exclusion_needs_a_known_case_and_a_reason(manifest, tmp_path):
    (tmp_path / "x.csv").write_text("Patient ID;Reason\nnobody;moved\nsynthetic-001;\n")
    with pytest.raises(InputError, match=r"(?s)2 problems.*not in the manifest.*reason is blank"):
        read_manifest(manifest, "baa_mil", exclusions=tmp_path / "x.csv")


def test_the_planted_padding_is_caught_and_the_real_images_pass(real_data, tmp_path):
    folder = real_data / "cem/cdd_cesm"
    assert (
        main(
            [
                "cdd-cesm",
                str(folder / "cm_512"),
                "--workbook",
                str(next(folder.rglob("*-annotations.xlsx"))),
                "-o",
                str(tmp_path / "a.csv"),
            ]
        )
        == 0
    )
    rows = pd.read_csv(tmp_path / "a.csv")[:240]
    padded = {path.stem.strip(): str(path) for path in (folder / "malignant_padded_512/images").iterdir()}
    for name, images in {"real": rows["image"], "planted": rows["case_id"].map(padded).fillna(rows["image"])}.items():
        rows.assign(image=images).to_csv(tmp_path / f"{name}.csv")
        status, problems, shortcuts = check("cem", tmp_path / f"{name}.csv", tmp_path / name)
        assert (status, len(problems), shortcuts["background"] > 0.9) == (name == "planted", 0, name == "planted")


def test_the_report_records_exclusions_and_owns_up_to_a_shortcut(manifest, tmp_path):
    def change(table):
        table["scanner"] = np.where(table["label"].isin(["1", "malignant"]), "$new^$", "old")
        table["age"] = 40 + table["patient_id"].str[-2:].astype(int) * 7 % 16

    (tmp_path / "x.csv").write_text("patient_id,reason\nsynthetic-003,Implant <b>\n")
    settings = {"covariates": "scanner,age", "exclusions": str(tmp_path / "x.csv"), "prevalence": 0.05, "max_epochs": 1}
    study = run_small(edited(manifest, "scanner.csv", change), tmp_path / "study", **settings)
    rows, page = predictions(study).query("partition == 'test'"), (study / "report.html").read_text()
    assert len(rows) == 15 and "synthetic-003,Implant" in (study / "excluded.csv").read_text()
    assert "not shown to be better than covariate scanner alone (AUROC 1.000)" in page and "synthetic-0" not in page
    assert (
        "15 cases of 15 patients (7 of the cases malignant), after excluding 1" in page
        and "for at most 1 epochs" in page
    )
    brier = load(study / "metrics.json")["baa_mil"]["test"]["brier"]["value"]
    assert brier == pytest.approx(brier_score_loss(rows["label"], rows["probability"]))

    tables = {path.stem: pd.read_csv(path, index_col=0) for path in study.glob("report_files/tables/*.csv")}
    assert page.count("<table>") == len(tables) and all(set(one["note"]) == {"synthetic"} for one in tables.values())
    assert not any("'" in cell for cell in tables["shortcuts"].to_numpy().flat)
    assert tables["predictive_values"]["Prevalence"].tolist()[1] == "5%"
    young = rows[rows["patient_id"].str[-2:].astype(int) * 7 % 16 <= 8]
    assert (
        tables["subgroups"]
        .loc["age: up to 48", "AUROC"]
        .startswith(f"{roc_auc_score(young['label'], young['probability']):.3f}")
    )
    pictures = list(study.glob("report_files/figures/*.png"))
    assert page.count("image/svg+xml") == len(pictures) and all(one.with_suffix(".svg").exists() for one in pictures)
    assert round(Image.open(pictures[0]).info["dpi"][0]) == 300


def test_a_study_without_an_audit_still_reports_and_gains_one_on_resuming(manifest, study, tmp_path):
    old = shutil.copytree(study, tmp_path / "old")
    shutil.rmtree(old / "audit")
    (old / "case_context.csv").unlink()
    assert main(["report", str(old)]) == 0 and "will not train again" in (old / "report.html").read_text()
    assert (
        predictions(run_small(manifest, old)).equals(predictions(study)) and (old / "audit/fingerprints.npz").exists()
    )


@pytest.mark.parametrize("bundle", ["cem", "cbm"])
def test_a_frozen_model_scores_new_cases_by_site_and_refuses_its_own(bundle, request, tmp_path):
    manifest, study = (request.getfixturevalue(f"{bundle}_{name}") for name in ("manifest", "study"))
    model = tmp_path / "model"
    assert main(["export", str(study), "-o", str(model)]) == 0
    with pytest.raises(SystemExit, match=r"row \d+: the model was trained on a case with the same pixels"):
        evaluate(bundle, model, manifest, tmp_path / "own")
    assert not (tmp_path / "own").exists()

    def change(table):
        table.drop(index=table.index[~table["patient_id"].isin(load(study / "splits.json")["0"]["test"])], inplace=True)
        table["site"] = table["patient_id"].map(
            {one: "NS"[n % 2] for n, one in enumerate(table["patient_id"].unique())}
        )

        table.loc[table.index[-1], "site"] = table["site"].iloc[-1].lower()

    unseen = edited(manifest, "unseen.csv", change)
    folder = evaluate(bundle, model, unseen, tmp_path / "new", covariates="site", study=str(study))
    rows, predictor = predictions(folder), Predictor(model)
    expected = [one.probability for one in predictor.each(read_manifest(unseen, bundle).cases, explain=False)]
    assert rows["probability"].tolist() == pytest.approx(expected) and set(rows["partition"]) == {"external"}
    calls = rows["probability"] >= predictor.record["threshold"]
    assert load(folder / "metrics.json")[bundle]["external"]["accuracy"]["value"] == (calls == rows["label"]).mean()
    assert pd.read_csv(folder / "report_files/tables/sites.csv").iloc[:, 0].tolist() == ["N", "S"]
    assert main(["report", str(folder)]) == 0 and "threshold frozen" in (page := (folder / "report.html").read_text())
    assert "own test cases" in page and main(["export", str(folder), "-o", str(tmp_path / "again")]) == 1


def test_a_resized_copy_is_recognised_and_a_missing_study_is_not_passed_over(manifest, study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = tmp_path / "far/far/away"
    assert main(["export", str(study), "-o", str(model)]) == 0
    image = cv2.imread(str(next(manifest.parent.glob("*.png"))))
    cv2.imwrite("copy.jpg", cv2.resize(image, (200, 200)), [cv2.IMWRITE_JPEG_QUALITY, 90])
    (tmp_path / "m.csv").write_text("patient_id,label,image\nother,1,copy.jpg\n")
    with pytest.raises(SystemExit, match="saved or resized again"):
        evaluate("baa_mil", model, "m.csv", "out", study=str(study))
    with pytest.raises(SystemExit, match="Give its folder as --study"):
        evaluate("baa_mil", model, "m.csv", "out")
    evaluate("baa_mil", model, "m.csv", "out", check_overlap=False)
    assert "Overlap not checked" in (tmp_path / "out/report.html").read_text()
