import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit
from torch.nn import functional

from monai_breast.bundle_paths import bundle_path
from monai_breast.data.concepts import ConceptBank, read_bank
from monai_breast.data.findings import parse_findings, read_findings
from monai_breast.data.labels import birads_category
from monai_breast.data.manifest import read_manifest
from monai_breast.engines.lesions import PrepareLesions
from monai_breast.errors import InputError
from monai_breast.networks.bottleneck import ConceptChoices
from monai_breast.serving.lesions import share_out
from monai_breast.transforms.lesion_augmentation import RandLesionAugment

SMALL = ConceptBank(["shape.oval", "shape.round", "shape.irregular", "signal.bright"], ["shape"])


def test_the_bank_has_the_papers_concepts():
    bank = read_bank(bundle_path("cbm") / "configs/concepts.csv")
    assert (len(bank["concepts"]), bank["exclusive"]) == (47, ["shape", "margin", "enhancement", "initial", "delayed"])


def test_a_faulty_bank_lists_its_faults(tmp_path):
    (tmp_path / "b.csv").write_text("concept,exclusive,needs\na.b,yes\na.c,no\n$eval,no\nd.e,maybe\nf.g,,pet\nA.B,yes")
    with pytest.raises(InputError, match="6 problems"):
        read_bank(tmp_path / "b.csv")


def test_findings_read_alike_in_every_spelling(tmp_path):
    expected = {"shape.oval": True, "signal.bright": False}
    files = {
        "a.json": '{"Shape.Oval": true, "signal.bright": false, "shape.round": null}',
        "long.csv": "Case ID;Concept;State\nx;shape.oval;Present\nx;signal.bright;absent\nx;shape.round;\ny;a.b;1",
        "wide.csv": "case_id,shape.oval,signal.bright,shape.round,age\nx,1.0,0,,50\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
        assert read_findings(tmp_path / name, "x") == expected
    for cell in ("shape.oval; no signal.bright;", "SHAPE.OVAL=1, signal.bright = no", files["a.json"]):
        assert parse_findings(cell) == expected
    for cell in ("oval", "shape.oval; no shape.oval", "shape.oval=perhaps", "no shape.oval=0"):
        with pytest.raises(InputError):
            parse_findings(cell)


def test_only_what_is_stated_or_excluded_is_known():
    assert SMALL.encode({"shape.oval": True}) == [1, 0, 0, -1]
    assert SMALL.encode({"shape.oval": False, "signal.bright": False}) == [0, -1, -1, 0]
    assert SMALL.encode({"shape.oval": True}, {"shape.round": True}) == [0, 1, 0, -1]
    assert SMALL.encode({"shape.oval": True}, {"shape.oval": False}) == [0, -1, -1, -1]
    with pytest.raises(InputError, match="exclude each other"):
        SMALL.encode({"shape.oval": True, "shape.round": True})
    with pytest.raises(InputError, match=r"Did you mean 'shape\.oval'"):
        SMALL.encode({"shape.ovel": True})


def test_the_loss_is_cross_entropy_and_unknown_labels_cost_nothing():
    choices, logits = ConceptChoices(SMALL), torch.tensor([[0.3, -1.0, 2.0, 0.7]], requires_grad=True)
    with_none = torch.cat([logits[:, :3], torch.zeros(1, 1)], dim=1)
    expected = functional.cross_entropy(with_none, torch.tensor([1])) + functional.softplus(logits[0, 3])
    assert choices.loss(logits, torch.tensor([[0, 1, 0, 0]])).item() == pytest.approx(expected.item())
    (gradient,) = torch.autograd.grad(choices.loss(logits, torch.tensor([[-1, -1, -1, 1]])), logits)
    assert gradient[0].tolist() == pytest.approx([0, 0, 0, expit(0.7) - 1], abs=1e-6)


@given(st.lists(st.floats(-80, 80), min_size=4, max_size=4), st.sampled_from(SMALL.concepts), st.booleans())
def test_a_group_stays_exclusive_under_any_correction(logits, concept, present):
    states = torch.tensor([SMALL.encode({concept: present})])
    probabilities = ConceptChoices(SMALL)(torch.tensor([logits]), states)[0].numpy()
    assert probabilities[SMALL.concepts.index(concept)] == present
    assert probabilities[:3].sum() < 1 + 1e-6 and SMALL.calls(probabilities)[:3].sum() <= 1


@given(st.sampled_from(SMALL.concepts), st.sampled_from(SMALL.concepts), st.booleans())
def test_training_and_prediction_apply_a_correction_alike(known, corrected, present):
    layers = {known: True}, {corrected: present}
    assert ConceptChoices(SMALL).overruled(
        *(torch.tensor(SMALL.encode(one)) for one in layers)
    ).tolist() == SMALL.encode(*layers)


def test_a_group_reports_its_likeliest_concept_or_none():
    calls = SMALL.calls(np.array([[0.4, 0.3, 0.2, 0.6], [0.1, 0.2, 0.1, 0.4]]))
    assert calls.tolist() == [[True, False, False, True], [False] * 4]


@given(st.integers(0, 1000), st.integers(1, 5), st.sampled_from([0, 1e-8, 1, 2]))
def test_an_ensembles_contributions_add_up_and_keep_their_signs(seed, members, scale):
    random = np.random.default_rng(seed)
    bias, contributions = random.normal(size=members), scale * random.uniform(size=(members, 4)) * [1, -1, 1, 0]
    base, shares = share_out(bias, contributions)
    assert base + shares.sum() == pytest.approx(logit(expit(bias + contributions.sum(axis=1)).mean()), abs=1e-6)
    assert (np.sign(shares) == np.sign(contributions[0])).all()
    if members == 1:
        np.testing.assert_allclose(shares, contributions[0], atol=1e-6)


@pytest.mark.parametrize("planes", [0, 1, 3])
def test_augmentation_moves_all_sequences_together(planes):
    torch.manual_seed(0)
    cubes = torch.randint(256, (1, 1, 16, 16, 16), dtype=torch.uint8).expand(6, 4, -1, -1, -1)
    batch = {"image": cubes, "label": torch.zeros(6), "concept_labels": torch.zeros(6, 1)}
    images = PrepareLesions(planes, RandLesionAugment(move_prob=1, degrade_prob=0))(batch)[0]
    assert images.shape == (6, 4, planes or 16, 16, 16)
    assert (images == images[:, :1]).all() and not images[0].equal(images[1])


def test_an_unmoved_cube_is_sampled_as_it_is():
    cube = torch.randint(256, (1, 1, 9, 9, 9), dtype=torch.uint8)
    batch = {"image": cube, "label": torch.zeros(1), "concept_labels": torch.zeros(1, 1)}
    still = RandLesionAugment(flip_prob=0, move_prob=0, degrade_prob=0)
    torch.testing.assert_close(PrepareLesions(0, still)(batch)[0], cube / 255)
    planes = torch.stack([cube[0, 0, 4], cube[0, 0, :, 4].flip(0), cube[0, 0, :, :, 4].flip(0)])
    torch.testing.assert_close(PrepareLesions(3)(batch)[0][0, 0], planes / 255)


def test_the_manifest_reads_cells_as_people_type_them(tmp_path):
    for name in ("a.nii", "b.nii", "c.nii"):
        (tmp_path / name).touch()
    (tmp_path / "m.csv").write_text(
        "Patient ID;Label;DCE;CE;Box;TIC initial;TIC delayed;BI-RADS\n"
        'p;benign;"a.nii; b.nii";;9,5 2 3 4 5 6;Rapid;Type III;4a\n'
        'p;malignant;"a.nii; b.nii";;[-9, 2, 3, 4, 5, 6.5];;Wash-out;BI-RADS V\n'
        "q;benign;;c.nii;1,2,3,4,5,6;n/a;;\n"
    )
    manifest = read_manifest(tmp_path / "m.csv", "cbm")
    assert [(case["case_id"], case["box"][0], case["tic_initial"], case["tic_delayed"]) for case in manifest.cases] == [
        ("p_1", 9.5, "fast", "washout"),
        ("p_2", -9, None, "washout"),
        ("q", 1, None, None),
    ]
    assert [one["birads"] for one in manifest.context.values()] == ["4", "5", ""]
    assert [birads_category(cell) for cell in ("4.0", "3$2", "IVb", "45", "-")] == ["4", "3", "4", "", ""]


def test_the_manifest_lists_all_faults_of_its_lesions(tmp_path):
    (tmp_path / "a.nii").touch()
    rows = ["p,0,a.nii,1 2 3 4 5 6,", "p,0,a.nii,1 2 3 4 5 6,", "q,0,a.nii,1 2 3 7 8 9,", "r,0,,1 2 3,quick"]
    (tmp_path / "m.csv").write_text("\n".join(["patient_id,label,dce,box,tic_initial", *rows]))
    with pytest.raises(InputError) as error:
        read_manifest(tmp_path / "m.csv", "cbm")
    expected = ("5 problems", "is also row 2", "same image", "dce and ce are blank", "needs six", "none of slow")
    assert [text for text in expected if text not in str(error.value)] == []
