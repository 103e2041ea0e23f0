"""What users stored opens in every later release. The files are never regenerated: a new format gets a new folder."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from monai_breast.cli import main
from monai_breast.data.manifest import read_manifest
from monai_breast.serving.predictor import Predictor
from tests.mri_files import CENTRE
from tests.studies import load
from tests.test_label import worklist


@pytest.fixture
def stored(tmp_path):
    """Of generated images, and so synthetic."""
    return shutil.copytree(Path(__file__).with_name("stored") / "format_1", tmp_path / "stored")


def probabilities(model, stored):
    cases = [{"image": str(path)} for path in sorted(stored.glob("exam/*.png"))]
    return [one.probability for one in Predictor(model, "cpu").each(cases)]


def test_a_model_gives_the_probabilities_that_it_gave(stored):
    assert probabilities(stored / "model", stored) == pytest.approx(load(stored / "exam/probabilities.json"), abs=1e-4)


def test_a_study_gives_its_report_and_its_model(stored):
    before = load(stored / "study/metrics.json")["cem"]["test"]
    assert main(["report", str(stored / "study")]) == 0
    assert load(stored / "study/metrics.json")["cem"]["test"]["auroc"] == pytest.approx(before["auroc"])
    assert main(["export", str(stored / "study"), "-o", str(stored / "again")]) == 0
    assert probabilities(stored / "again", stored) == pytest.approx(load(stored / "exam/probabilities.json"), abs=1e-4)


def test_annotations_keep_every_revision_and_their_scan(stored):
    cases = worklist(stored / "lesions.csv")
    cases.folder.claim()
    assert (cases.submitted(), cases.moved) == (["x"], set())
    assert [cases.folder.about(path)["annotator"] for path in cases.folder.revisions("x")] == ["first", "second"]
    np.testing.assert_allclose([cases.stored_box("x").centre, cases.stored_box("x").size], [CENTRE, [10] * 3])
    assert read_manifest(cases.folder.manifest_path, "cbm", labelled=False).cases[0]["box"].endswith("0002.mrk.json")
