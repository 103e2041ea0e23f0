import shutil
from itertools import product

import cv2
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from monai_breast.cli import main
from monai_breast.data.cdd_descriptors import concepts_cell
from monai_breast.data.exams import find_exams
from monai_breast.data.findings import parse_findings
from monai_breast.data.manifest import image_cases, read_manifest
from monai_breast.data.paired_cohort import paired_cohort
from monai_breast.serving.predictor import Predictor
from monai_breast.stats.exam_context import ExamContext
from monai_breast.transforms.trim import breast_box
from tests.dicom_files import dataset, save
from tests.exports import CEM_HABITS
from tests.studies import load, predictions, result, run_small_cem

SCORES = st.floats(0.001, 0.999)


def exams_of(folder, names):
    return [
        {names[at]: side for at, side in exam.items()}
        for exam in find_exams(image_cases([folder / name for name in names], "cem"))
    ]


@pytest.mark.parametrize(
    "names",
    [
        ["P1_L_CM_CC.jpg", "P1_L_CM_MLO .jpg", "P1_R_CM_CC.jpg"],
        ["a LCC.png", "a LMLO.png", "a RCC.png"],
        ["P1LCC.png", "P1LMLO.png", "P1RCC.png"],
        ["7-cc-left.png", "7-MLO-LEFT.png", "7-cc-right.png"],
    ],
)
def test_names_that_differ_only_in_side_and_view_are_one_exam(names, tmp_path):
    assert exams_of(tmp_path, names) == [dict(zip(names, "LLR", strict=True))]


@pytest.mark.parametrize(
    "names",
    [
        ["P1_L_CC.png", "P11_R_CC.png", "P1_1_R_CC.png"],
        ["P1_L_CM_CC.png", "P1_R_DM_CC.png"],
        ["a/L_CC.png", "b/R_CC.png"],
        ["P1_CC.png", "P1_MLO.png"],
        ["L_R_CC.png", "R_R_CC.png"],
        ["P1_L_CC.png", "P1_L_CC.jpg", "P1_R_CC.png"],
    ],
)
def test_images_that_may_not_belong_together_stay_alone(names, tmp_path):
    assert [len(exam) for exam in exams_of(tmp_path, names)] == [1] * len(names)


def test_headers_and_the_exam_column_keep_visits_apart(tmp_path):
    pixels = np.eye(64, dtype=np.uint8)
    for name, side, study in [("a", "L", "1.2.1"), ("b", "R", "1.2.1"), ("c", "R", "1.2.2")]:
        save(dataset(pixels, Modality="MG", ImageLaterality=side, StudyInstanceUID=study), tmp_path / name)
    assert exams_of(tmp_path, ["a", "b", "c"]) == [{"a": "L", "b": "R"}, {"c": "R"}]
    (tmp_path / "m.csv").write_text("patient_id,image,exam\n1,a,2019\n1,b,2021\n1,c,2019\n")
    assert find_exams(read_manifest(tmp_path / "m.csv", "cem", labelled=False).cases) == [{0: "L", 2: "R"}, {1: "R"}]


@pytest.mark.parametrize(
    "rows",
    [["P2_L_CC.png,,baseline", "P5_L_MLO.png,,baseline"], ["2019/P2_L_CC.png,P2,", "2023/P2_R_CC.png,P2,"]],
    ids=["two patients", "two years"],
)
def test_a_manifest_joins_neither_patients_nor_years(rows, tmp_path):
    for row in rows:
        (path := tmp_path / row.partition(",")[0]).parent.mkdir(exist_ok=True)
        path.touch()
    (tmp_path / "m.csv").write_text("\n".join(["image,patient_id,exam", *rows]))
    assert list(map(list, find_exams(read_manifest(tmp_path / "m.csv", "cem", labelled=False).cases))) == [[0], [1]]


@pytest.mark.parametrize("vendor", CEM_HABITS)
def test_low_energy_images_are_refused_and_leave_the_exam_whole(vendor, cem_manifest, tmp_path):
    pixels, cases = cv2.imread(str(min(cem_manifest.parent.glob("*.png"))), 0), []
    for side, tags in product("LR", CEM_HABITS[vendor]):
        one = dataset(pixels, Modality="MG", ImageLaterality=side, ViewPosition="CC", StudyInstanceUID="1.2", **tags)
        cases.append({"image": str(save(one, tmp_path / str(len(cases))))})
    answers = [(one.status, one.read_with) for one in Predictor("cem").each(cases, explain=False)]
    assert answers == [("cannot assess", ""), ("ok", "the other breast")] * 2


def test_a_breast_has_its_views_mean_logit_plus_half_of_how_quiet_the_other_is():
    together = ExamContext(0.5, expit(-1))(expit([1.0, 3.0, -5.0]), {4: "L", 7: "L", 9: "R"})
    np.testing.assert_allclose(together, expit([4, 4, -5]))


@given(SCORES, SCORES, SCORES)
def test_the_other_breast_never_lowers_a_score(cc, mlo, other):
    alone = ExamContext()(np.array([cc, mlo]), {0: "L", 1: "L"})
    assert (ExamContext()(np.array([cc, mlo, other]), {0: "L", 1: "L", 2: "R"})[:2] >= alone).all()


def test_the_trim_finds_the_breast_whatever_surrounds_it():
    picture = np.zeros((400, 300), np.uint8)
    picture[50:350, 80:200] = 60
    picture[5:15, 270:290] = 255  # a marker
    picture[49, 80:200] = 9  # JPEG's ringing
    assert breast_box(picture) == (slice(50, 350), slice(80, 200))


def test_predict_reads_exams_as_the_study_did_and_survives_a_damaged_view(cem_manifest, cem_study, cem_model, tmp_path):
    rows = pd.DataFrame(row for fold in (0, 1) for row in result(cem_study, fold, "cem")["predictions"])
    rows = rows.query("partition == 'test'").groupby("case_id")[["probability", "probability_one_image"]].mean()[:4]
    assert not np.allclose(rows["probability"], rows["probability_one_image"], atol=1e-4)
    files = [shutil.copy(cem_manifest.parent / f"{name}.png", tmp_path) for name in rows.index]

    def scores(name, given):
        assert main(["predict", str(cem_model), *given, "-o", str(tmp_path / name)]) == 0
        return pd.read_csv(tmp_path / name / "predictions.csv")["score"]

    np.testing.assert_allclose(scores("exam", files), rows["probability"], atol=1e-5)
    assert "the other view and the other breast" in min(tmp_path.glob("exam/cases/*")).read_text()
    cv2.imwrite(files[1], np.zeros((99, 99), np.uint8))
    np.testing.assert_allclose(scores("damaged", files[:2]), [rows["probability_one_image"].iloc[0], np.nan], atol=1e-5)


def test_pairs_have_the_left_breast_first_and_the_exams_label(cem_manifest, tmp_path):
    rows = pd.read_csv(cem_manifest).assign(image=lambda own: f"{cem_manifest.parent}/" + own["image"])
    rows.drop([2, 3, 7])[::-1].to_csv(tmp_path / "m.csv")
    cohort = paired_cohort(read_manifest(tmp_path / "m.csv", "cem"))
    assert list(cohort.excluded) == ["synthetic-000_L_CC"]
    assert [case["label"] for case in cohort.cases] == [number % 2 for number in range(1, 12)]
    assert [case["side"] for case in cohort.cases[:2]] == [list("LR"), list("LRLR")]
    assert cohort.cases[1]["view"] == ["CC", "CC", "MLO", "MLO"]


def test_the_ablation_scores_each_exam_once(cem_manifest, tmp_path, capsys):
    settings = {"only_arms": "one_side,attention", "max_epochs": 1, "representation": "raw", "protocol": "nested"}
    study = run_small_cem(cem_manifest, tmp_path / "study", ["pairs.json"], **settings)
    tested = predictions(study).query("partition == 'test'")
    assert tested.groupby("arm")["patient_id"].agg(["size", "nunique"]).to_numpy().tolist() == [[12, 12]] * 2
    assert "left-right pairs" in (study / "report_files/methods.txt").read_text()
    assert main(["export", str(study), "--arm", "attention", "-o", str(tmp_path / "model")]) == 1
    assert "give no model" in capsys.readouterr().err


def test_the_bottleneck_shares_its_black_boxs_training_and_exports(cem_manifest, tmp_path):
    settings = {"representation": "raw", "min_examples": 1}
    study = run_small_cem(cem_manifest, tmp_path / "study", ["concepts.json"], **settings)
    assert result(study, 0, "bottleneck")["history"] == result(study, 0, "cem")["history"]
    concepts = pd.read_csv(study / "concept_metrics.csv").set_index("concept")["status"]
    assert (concepts["margin.spiculated"], concepts["enhancement.rim"]) == ("read from images", "too few examples")
    assert "Concepts of bottleneck" in (study / "report.html").read_text()
    assert main(["export", str(study), "--arm", "bottleneck", "-o", str(tmp_path / "model")]) == 0
    patient = load(study / "splits.json")["0"]["test"][0]
    files = map(str, sorted(cem_manifest.parent.glob(f"{patient}_*")))
    assert main(["predict", str(tmp_path / "model"), *files, "-o", str(tmp_path / "out")]) == 0
    stored = predictions(study).query("arm == 'bottleneck' and patient_id == @patient").groupby("case_id")
    np.testing.assert_allclose(
        pd.read_csv(tmp_path / "out/predictions.csv")["score"], stored["probability"].mean(), atol=1e-4
    )


def test_the_workbooks_spellings_become_concepts():
    mass = {"massshape": "Round - Oval", "massmargin": "Speculated ", "massdensityenhancementpattern": "IMLN"}
    stated = {"shape.irregular": False, "margin.spiculated": True, "non_mass.enhancement": True}
    assert parse_findings(concepts_cell([mass], non_mass=True)) == stated
    assert list(parse_findings(concepts_cell([], non_mass=False)).values()) == [False] * 11
