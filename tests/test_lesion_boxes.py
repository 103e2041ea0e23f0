import json
import tarfile

import numpy as np
import pandas as pd
import pytest
from monai.transforms import Compose

from monai_breast.cli import main
from monai_breast.data.boxes import Box
from monai_breast.data.images.mri import read_volume
from monai_breast.data.images.volume import Volume
from monai_breast.errors import InputError, input_error_behind
from monai_breast.transforms import registration
from monai_breast.transforms.kinetics import Kineticsd, delayed_class, initial_class
from monai_breast.transforms.lesion_crop import CropLesiond
from monai_breast.transforms.mri_sequences import LoadBoxd, LoadSequencesd
from monai_breast.transforms.registration import RegisterSequencesd, register
from tests.mri_files import AXES, BOX, CENTRE, TILT, ball, dce_values, grid, mr_slices, write_dicom, write_nifti


def through(lesion, *steps):
    try:
        return Compose([LoadSequencesd(), LoadBoxd(), Kineticsd(), *steps])(lesion)
    except RuntimeError as error:
        raise input_error_behind(error) or error from None


def lesion_in(folder, axes="axial", curve=(100, 250, 220, 190), seconds=None):
    affine, positions = grid(axes)
    return {"dce": write_nifti(folder / "dce.nii", dce_values(positions, curve), affine, seconds), "box": BOX}


def offset_in(cube, side):
    """Of the centre of brightness from the cube's, in LPS millimetres."""
    weights = (cube[0].float() - cube.min()).numpy()
    centre = [np.average(index, weights=weights) for index in np.indices(weights.shape)][::-1]
    return (np.array(centre) - (len(weights) - 1) / 2) * side / len(weights)


@pytest.mark.parametrize("dce_axes", AXES)
@pytest.mark.parametrize("axes", AXES)
def test_the_box_lands_on_the_same_tissue_in_any_grid(dce_axes, axes, tmp_path):
    affine, positions = grid(axes)
    aside = np.array([2.0, -1.0, 1.5])
    t2 = write_dicom(tmp_path / "t2", mr_slices(1000 * ball(positions, 3, CENTRE + aside), affine))
    lesion = through(lesion_in(tmp_path, dce_axes) | {"t2": t2}, CropLesiond(32, margin=5))
    np.testing.assert_allclose(offset_in(lesion["ce"], 22), 0, atol=0.1)  # half a voxel is 0.4 mm or more
    np.testing.assert_allclose(offset_in(lesion["t2"], 22), aside, atol=0.1)
    assert lesion["size_mm"] == 12


@pytest.mark.parametrize("axes", AXES)
def test_every_source_of_a_box_gives_the_same_voxels(axes, tmp_path):
    (affine, positions), lesion = grid(axes), lesion_in(tmp_path, axes)
    mask = np.zeros(positions.shape[:3])
    mask[20:31, 15:24, 9:14], mask[2:4, 2:4, 2:4] = 3, 1
    roi = {"type": "ROI", "center": positions[25, 19, 11], "size": [11 * 0.8, 9 * 1.1, 10]}
    roi["orientation"] = affine[:3, :3] / [0.8, 1.1, 2]
    ras = {name: np.diag([-1, -1, 1]) @ roi[name] for name in ("center", "orientation")} | {"coordinateSystem": "RAS"}
    for name, one in {"lps": roi, "ras": roi | ras}.items():
        markups = {"markups": [roi | {"size": [0, 0, 0]}, {"type": "Fiducial"}, one]}
        (tmp_path / f"{name}.mrk.json").write_text(json.dumps(markups, default=lambda array: array.ravel().tolist()))
    (tmp_path / "boxes.csv").write_text(
        "Boxes\ncase_id;i_min;j_min;k_min;i_max;j_max;k_max\n7;1;1;1;2;2;2\n07;21;16;10;31;24;14"
    )
    values = dce_values(positions)[..., 1]
    dicom = write_dicom(tmp_path / "ce", mr_slices(values, affine, InstanceNumber=lambda k: 100 - k))
    sources = [
        {"box": tmp_path / "lps.mrk.json"},
        {"box": tmp_path / "ras.mrk.json"},
        {"box": write_nifti(tmp_path / "mask.nii.gz", mask, affine), "box_label": 3},
        {"box": "20 15 9 31 24 14", "box_convention": "0-based, exclusive, stack"},
        {"box": tmp_path / "boxes.csv", "box_convention": "1 inclusive stack", "case_id": "07"},
        {"box": "21 16 87 31 24 91", "box_convention": "Duke", "dce": None, "ce": dicom},
    ]
    for source in sources:
        np.testing.assert_array_equal(through(lesion | source)["box"].holds(positions), mask == 3)


def test_a_doubtful_box_is_refused(tmp_path):
    (affine, positions), lesion = grid(), lesion_in(tmp_path)
    two = write_nifti(
        tmp_path / "two.nii", (ball(positions, 2) > 0) + 2 * (ball(positions, 2, CENTRE + 15) > 0), affine
    )
    stray = write_nifti(tmp_path / "stray.nii", ball(positions, 1) + ball(positions, 1, CENTRE + 17) > 0, affine)
    far = write_nifti(tmp_path / "right_t2.nii", ball(positions), grid(centre=-CENTRE)[0])
    flat = write_nifti(tmp_path / "flat.nii", ball(positions), np.diag([-1, -1, 1, 1]))
    (tmp_path / "boxes.csv").write_text("case_id,i_min,j_min,k_min,i_max,j_max,k_max\n")
    (by_patient := tmp_path / "p.csv").write_text("patient_id,i_min,j_min,k_min,i_max,j_max,k_max\np,9,9,9,12,12,12")
    (tmp_path / "points.json").write_text('{"markups": [{"type": "Fiducial"}]}')
    for change, message in [
        ({"t2": far}, r"the box \(x 34 to 46, .*outside its t2, right_t2.nii \(x -"),
        ({"t2": flat}, "flat.nii has no position"),
        ({"box": two}, "labels 1, 2.*box_label"),
        ({"box": stray}, "parts 1. mm apart"),
        ({"box": lesion["dce"]}, "several layers or phases"),
        ({"box": tmp_path / "points.json"}, "no ROI box"),
        ({"box": tmp_path / "boxes.csv"}, "Declare how they count"),
        ({"box": tmp_path / "boxes.csv", "box_convention": "duke", "case_id": "a"}, "has 0 rows"),
        (
            {"box": by_patient, "box_convention": "0 inclusive stack", "patient_id": "p", "one_of_several": True},
            "0 rows",
        ),
        ({"box": "1 1 1 5 5 5", "box_convention": "duke"}, "no InstanceNumbers"),
        ({"box": "1 1 1 5 5 24", "box_convention": "0 inclusive stack"}, "indices lie outside"),
        ({"box": "1 1 1 5 5 5", "box_convention": "1-based"}, "three words"),
        ({"box": [40, -20, 10, 40, -10, 15]}, "measures 0 x 10 x 5"),
        ({"phase_times": [0, 90]}, "lists 2 times, and the DCE has 4"),
    ]:
        with pytest.raises(InputError, match=message):
            through(lesion | change)


def test_another_patients_sequence_is_refused_without_naming_her(tmp_path):
    affine, positions = grid()
    ce, t2 = (write_dicom(tmp_path / n, mr_slices(ball(positions), affine, PatientID=f"id{n}")) for n in "ab")
    with pytest.raises(InputError, match=r"^the PatientID differs between its ce and t2\. Correct the paths\.$"):
        through({"ce": ce, "t2": t2, "box": BOX})


def test_the_cut_offs_are_those_of_birads():
    assert [initial_class(percent) for percent in (49.9, 50, 100, 100.1)] == ["slow", "medium", "medium", "fast"]
    assert [delayed_class(percent) for percent in (-10.1, -10, 10, 10.1)] == ["washout", *["plateau"] * 2, "persistent"]


@pytest.mark.parametrize(
    ("curve", "more", "expected"),
    [
        ((100, 250, 220, 190), {}, ("fast", "washout", 1)),
        ((100, 140, 160, 180), {}, ("slow", "persistent", 1)),
        ((100, 130, 160, 180, 185), {"seconds": 40}, ("medium", "plateau", 3)),  # its middle is at 120 s
        ((100, 260, 225, 220), {"phase_times": [0, 60, 120, 400]}, ("fast", "washout", 2)),  # from the earlier peak
        ((100, 101, 180, 185), {}, ("medium", "plateau", 2)),  # two scans before contrast
        ((100, 180), {}, ("medium", None, 1)),
        ((100, 250, 220, 190), {"tic_delayed": "Type II"}, ("fast", "plateau", 1)),
    ],
)
def test_kinetics_come_from_the_most_enhancing_part(curve, more, expected, tmp_path):
    lesion = through(lesion_in(tmp_path, curve=curve, seconds=more.get("seconds")) | more)
    assert (lesion["tic_initial"], lesion["tic_delayed"], lesion["facts"]["early_phase"]) == expected
    np.testing.assert_allclose(lesion["facts"]["curve"], curve, rtol=1e-5)
    assert lesion["ce"].pixels().max() == curve[expected[2]]
    assert lesion["image_untimed"] == (not {"seconds", "phase_times"} & more.keys())


def test_a_dce_without_its_first_phase_or_with_a_subtraction_is_not_measured(tmp_path):
    with pytest.raises(InputError, match="phase 4 is far darker"):
        affine, positions = grid()
        values = dce_values(positions) - [0, 0, 0, 100]
        through({"dce": write_nifti(tmp_path / "sub.nii", values, affine), "box": [*(CENTRE - 12), *(CENTRE + 12)]})
    values = dce_values(positions, (250, 240, 230))
    frames = [mr_slices(values[..., p], affine, ContrastBolusAgent="Gd", AcquisitionTime=f"100{p}") for p in range(3)]
    lesion = {"dce": write_dicom(tmp_path / "dce", [one for phase in frames for one in phase]), "box": BOX}
    with pytest.raises(InputError, match="Add the phase before contrast"):
        through(lesion)
    assert "barely enhances" in through(lesion | {"tic_initial": "fast"})["image_doubts"][0]


def test_a_recorded_injection_decides_which_phase_is_early(tmp_path):
    affine, positions = grid()
    values, tags = dce_values(positions, (100, 108, 160, 190)), {"ContrastBolusStartTime": "100130"}
    frames = [one for p in range(4) for one in mr_slices(values[..., p], affine, AcquisitionTime=f"100{2 * p}", **tags)]
    facts = through({"dce": write_dicom(tmp_path, frames), "box": BOX})["facts"]
    assert (facts["early_phase"], facts["times"]) == (1, [-30, 90, 210, 330])


@pytest.mark.parametrize(
    ("x", "listed", "side"), [(40, None, "left"), (-40, None, "right"), (5, None, None), (5, "R", "right")]
)
def test_the_side_is_the_scanners_unless_it_is_unclear(x, listed, side, tmp_path):
    centre = np.array([x, 0.0, 0])
    affine, positions = grid(centre=centre)
    lesion = {"ce": write_nifti(tmp_path / "ce.nii", positions[..., 0], affine), "box": [*(centre - 4), *(centre + 4)]}
    assert through(lesion | {"side": listed})["facts"]["side"] == side


def test_adc_keeps_its_level_and_the_others_lose_their_gain(tmp_path):
    affine, positions = grid("oblique")
    cubes = []
    for gain in (1, 2):
        paths = {
            n: write_nifti(tmp_path / f"{n}.nii", gain * (900 - 300 * ball(positions)), affine) for n in ("t2", "adc")
        }
        cubes.append(through(lesion_in(tmp_path) | paths, CropLesiond(32)))
    assert cubes[0]["t2"].equal(cubes[1]["t2"])
    assert [cube["adc"][0, 16, 16, 16] / 85 for cube in cubes] == [0.6, 1.2]


def anatomy(positions):
    return sum(
        ball(positions, 5, CENTRE + 13 * side) * level for level, side in enumerate([0 * TILT[0], *TILT, *-TILT], 3)
    )


def test_registration_finds_a_shift_and_adc_follows_dwi(tmp_path):
    (affine, positions), (other, others), shift = grid(), grid("oblique"), np.array([3.0, -2.0, 2.5])
    lesion = {"ce": write_nifti(tmp_path / "ce.nii", anatomy(positions), affine), "box": BOX}
    lesion["dwi"] = write_nifti(tmp_path / "dwi.nii", 20 - anatomy(others - shift), other)
    lesion["adc"] = write_nifti(tmp_path / "adc.nii", 1 + ball(others - shift, 3), other)
    found = through(lesion, RegisterSequencesd(), CropLesiond(32, margin=2))
    np.testing.assert_allclose(found["facts"]["dwi_shift"], shift, atol=0.4)
    np.testing.assert_allclose(offset_in(found["adc"], 16), 0, atol=0.4)
    assert found["image_doubts"] == []


def test_a_mask_that_was_drawn_on_t2_moves_with_it(tmp_path):
    (affine, positions), (other, others), shift = grid(), grid("sagittal"), np.array([0, 4.0, 0])
    lesion = {"ce": write_nifti(tmp_path / "ce.nii", anatomy(positions), affine)}
    lesion["t2"] = write_nifti(tmp_path / "t2.nii", anatomy(others - shift), other)
    lesion["box"] = write_nifti(tmp_path / "mask.nii", ball(others - shift) > 0.5, other)
    np.testing.assert_allclose(through(lesion, RegisterSequencesd())["box"].centre, CENTRE, atol=1)


@pytest.mark.parametrize(
    ("fault", "reason"), [("noise", ""), ("flat", ""), ("far", "over the limit"), ("bad", "worse")]
)
def test_a_failed_registration_is_not_used_and_is_told(fault, reason, tmp_path, monkeypatch):
    affine, positions = grid()
    noise = np.random.default_rng(0).uniform(size=positions.shape[:3])
    t2 = {"noise": noise, "flat": 1 + 0 * noise, "far": anatomy(positions - [4, 0, 0]), "bad": anatomy(positions)}[
        fault
    ]
    if fault == "bad":
        monkeypatch.setattr(registration, "_optimum", lambda *_: np.array([2.5, 0, 0]))
    paths = {
        name: write_nifti(tmp_path / f"{name}.nii", one, affine)
        for name, one in (("ce", anatomy(positions)), ("t2", t2))
    }
    lesion = through(paths | {"box": BOX}, RegisterSequencesd(max_shift=3))
    np.testing.assert_allclose(lesion["t2"].affine, affine, atol=1e-5)
    (doubt,) = lesion["image_doubts"]
    assert doubt.startswith("its t2 keeps the scanner's alignment") and reason in doubt


def test_a_wide_box_is_averaged_and_not_aliased():
    stripes = Volume.of(np.broadcast_to(np.arange(200) % 2 + 1.0, (200, 200, 200)), np.eye(4))
    cube = CropLesiond(32, 0)({"ce": stripes, "box": Box.from_millimetres([19.5] * 3 + [179.5] * 3)})["ce"]
    assert cube.min() > 250


@pytest.fixture(scope="module")
def boxes(real_data):
    table = pd.read_csv(real_data / "mri/boxes.csv", index_col="case")
    return table.assign(box=table.filter(like="lps_").astype(str).agg(" ".join, axis=1))


def test_real_exams_give_the_published_curves(real_data, boxes, tmp_path, capsys):
    for archive in (real_data / "mri").rglob("*.tar.xz"):
        with tarfile.open(archive) as opened:
            opened.extractall(tmp_path, filter="data")
    tcga = real_data / "mri/tcga_AO_A03M"
    dce = ";".join(map(str, [tcga / "left_dce_pre.nii.gz", *sorted(tcga.glob("*post*"))]))
    duke = real_data / "mri/noncommercial/tables/duke_Annotation_Boxes.xlsx"
    rows = [
        [boxes.index[0], "a", dce, tcga / "left_t2.nii.gz", boxes["box"].iloc[0], ""],
        [boxes.index[1], "b", boxes.index[1], "", boxes["box"].iloc[1], ""],
        [boxes.index[2], "Breast_MRI_153", boxes.index[2], "", duke, "duke"],
        ["wrong side", "a", dce, tcga / "right_t2.nii.gz", boxes["box"].iloc[0], ""],
    ]
    pd.DataFrame(rows, columns=["case_id", "patient_id", "dce", "t2", "box", "box_convention"]).to_csv(
        tmp_path / "m.csv"
    )
    assert main(["preview", "cbm", str(tmp_path / "m.csv"), "-o", str(tmp_path / "out")]) == 1
    assert "outside its t2, right_t2.nii.gz" in capsys.readouterr().err
    table = pd.read_csv(tmp_path / "out/preview.csv", index_col="case_id").loc[boxes.index]
    for ours, theirs in (("curve", "top_decile_mean_by_phase"), ("box_curve", "mean_by_phase")):
        for found, expected in zip(table[ours], boxes[theirs], strict=True):
            np.testing.assert_allclose(np.double(found.split()), np.double(expected.split()), atol=0.6)
    assert table["tic_delayed"].tolist() == ["plateau", "plateau", "washout"]
    on_t2 = np.double(table["t2_box"].iloc[0].split())
    np.testing.assert_allclose(on_t2, [110.2, 139.2, 14.6, 135.2, 173.2, 19.8], atol=0.15)


def test_a_shift_of_the_real_t2_is_recovered(real_data, boxes):
    ce, t2 = (read_volume(real_data / f"mri/tcga_AO_A03M/left_{name}.nii.gz") for name in ("dce_post1", "t2"))
    box = Box.from_millimetres(np.double(boxes["box"].iloc[0].split()))
    for shift in 5 * np.vstack([np.eye(3), -np.eye(3), TILT]):
        assert np.linalg.norm(register(ce, t2.moved(shift), box).shift - shift) < 1.5
