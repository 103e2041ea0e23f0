"""The real App SDK, on the CPU."""

import json
import os
import shutil
import subprocess
import sys

import highdicom
import numpy as np
import pydicom
import pytest
from highdicom import sr
from holoscan_cli.packager.config_reader import ApplicationConfiguration
from holoscan_cli.packager.models import Models
from pydicom.sr.codedict import codes
from pydicom.uid import generate_uid

from monai_breast.cli import main
from monai_breast.data.boxes import Box, as_markups
from monai_breast.data.dicom_boxes import dicom_boxes
from monai_breast.serving.predictor import Predictor
from tests.dicom_files import BIRTH_DATE, NAME, dataset, save
from tests.mri_files import BOX, CENTRE, ball, dce_values, grid, mr_slices, write_dicom
from tests.studies import load

EXAM = {"StudyInstanceUID": "1.2.9", "PatientID": "P7", "FrameOfReferenceUID": "1.2.8", "SliceThickness": 2}
EXAM |= dict.fromkeys(("PatientSex", "StudyID", "StudyDate", "StudyTime", "AccessionNumber"), "")
NEW = {"series_number": 50, "instance_number": 1, "manufacturer": "viewer"}


def deploy(model, study, output, *options):
    assert main(["deploy", "run", *map(str, (model, study, "-o", output, *options))]) == 0
    return load(output / "result.json")


def check_dicom(output, source):
    """Outside tools find no error, and every file is in the source's study."""
    for path in output.glob("*.dcm"):
        own = pydicom.dcmread(path)
        assert all(own[name] == source[name] for name in ("StudyInstanceUID", "PatientName"))
        assert own.SeriesInstanceUID != source.SeriesInstanceUID and "SYNTHETIC" in own.SeriesDescription
    if not (shutil.which("dciodvfy") and shutil.which("dsrdump")):
        pytest.skip("dciodvfy or dsrdump is not installed")
    for path in output.glob("*.dcm"):
        lines = subprocess.run(["dciodvfy", path], capture_output=True, text=True, errors="replace").stderr.splitlines()
        assert lines and [line for line in lines if line.startswith("Error")] == []
    return subprocess.run(
        ["dsrdump", "+Pl", "+Pu", output / "report.dcm"], capture_output=True, text=True, check=True
    ).stdout


@pytest.fixture
def exam(tmp_path):
    """An oblique DCE of four series and a T2. Returns the folder, the first phase's slices and their positions."""
    affine, positions = grid("oblique")
    phases = [
        mr_slices(
            values,
            affine,
            **EXAM,
            SeriesInstanceUID=f"1.3.{n}",
            SeriesNumber=n + 2,
            AcquisitionTime=f"10{2 * n:02d}00",
            RepetitionTime=5,
            EchoTime=2,
        )
        for n, values in enumerate(np.moveaxis(dce_values(positions), -1, 0))
    ]
    t2 = mr_slices(
        50 + 90 * ball(positions, 7), affine, **EXAM, SeriesInstanceUID="1.4", RepetitionTime=4000, EchoTime=90
    )
    return write_dicom(tmp_path / "in", [one for own in (*phases, t2) for one in own]), phases[0], positions


def segmentation(slices, inside, label="Lesion", category=codes.SCT.MorphologicallyAbnormalStructure):
    segment = highdicom.seg.SegmentDescription(1, label, category, category, "MANUAL")
    device = {"manufacturer_model_name": "m", "software_versions": "1", "device_serial_number": "1"}
    uids = {"series_instance_uid": generate_uid(), "sop_instance_uid": generate_uid()}
    return highdicom.seg.Segmentation(slices, inside.T.astype(np.uint8), "BINARY", [segment], **NEW | uids | device)


def planar_report(image, kind, points):
    region = sr.ImageRegion(kind, np.array(points, float), sr.SourceImageForRegion.from_source_image(image))
    group = sr.PlanarROIMeasurementsAndQualitativeEvaluations(sr.TrackingIdentifier(generate_uid(), "a"), region)
    content = sr.MeasurementReport(sr.ObservationContext(), codes.LN.MRIUnspecifiedBodyRegion, [group])
    return sr.ComprehensiveSR(
        [image], content, series_instance_uid=generate_uid(), sop_instance_uid=generate_uid(), **NEW
    )


def test_an_mri_box_arrives_as_seg_markups_or_sr_and_without_one_there_is_no_score(cbm_model, exam, tmp_path, capsys):
    folder, slices, positions = exam
    inside = ball(positions, 7) > 0.5
    save(segmentation(slices, np.ones_like(inside), "Breast", codes.SCT.Tissue), folder / "tissue")
    (none,) = deploy(cbm_model, folder, tmp_path / "none")["cases"]
    assert (none["probability"], none["status"]) == (
        None,
        "cannot assess",
    ) and "no lesion's box" in capsys.readouterr().out

    seg = save(segmentation(slices, inside), folder / "seg")
    (lesion,) = (result := deploy(cbm_model, folder, tmp_path / "seg"))["cases"]
    affine, ends = grid("oblique")[0], np.argwhere(inside)[:, :, None]
    size = (np.ptp(ends, axis=0)[:, 0] + 1) * np.linalg.norm(affine[:3, :3], axis=0)
    box = Box(
        affine[:3] @ [*(ends.min(0) + ends.max(0))[:, 0] / 2, 1],
        size,
        affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0),
    )
    assert lesion["centre_lps_mm"] == pytest.approx(box.centre, abs=0.06) and len(lesion["series_uids"]) == 5
    assert lesion["kinetics"]["curve"] == [100, 250, 220, 190] and result["marks"] == ["synthetic"]
    assert not any(text in json.dumps(result) + str(capsys.readouterr()) for text in (NAME, BIRTH_DATE, "P7"))

    seg.unlink()
    (folder / "drawn.mrk.json").write_text(json.dumps(as_markups(box, "lesion")))
    shutil.copy(folder / "drawn.mrk.json", folder / "copy.mrk.json")
    (folder / "ruler.mrk.json").write_text('{"markups": [{"type": "Line"}]}')
    shutil.copy(tmp_path / "seg/report.dcm", folder)  # an earlier result is no second lesion
    (drawn,) = deploy(cbm_model, folder, tmp_path / "markups")["cases"]
    assert drawn["score"] == pytest.approx(lesion["score"], abs=1e-4)
    (again,) = deploy(cbm_model, folder, tmp_path / "sr", "--box", folder / "report.dcm")["cases"]
    assert (again["size_mm"], again["centre_lps_mm"]) == (lesion["size_mm"], pytest.approx(box.centre, abs=0.06))

    assert "Cannot assess: no lesion's box" in check_dicom(tmp_path / "none", slices[0])
    dump = check_dicom(tmp_path / "seg", slices[0])
    assert all(text in dump for text in ("Probability of cancer", "washout", slices[0].SOPInstanceUID))
    assert len(pydicom.dcmread(tmp_path / "seg/explanation_1.dcm").SourceImageSequence) == 5 * len(slices)


@pytest.mark.parametrize(
    ("kind", "points"),
    [
        ("POLYLINE", [[18, 12], [38, 12], [38, 28], [18, 28], [18, 12]]),
        ("ELLIPSE", [[18, 20], [38, 20], [28, 12], [28, 28]]),
    ],
)
def test_a_region_on_one_slice_is_placed_by_that_slice(cbm_model, exam, tmp_path, kind, points):
    folder, slices, _ = exam
    save(planar_report(slices[11], kind, points), folder / "sr")
    (lesion,) = deploy(cbm_model, folder, tmp_path / "out")["cases"]
    assert lesion["centre_lps_mm"] == pytest.approx(grid("oblique")[0][:3] @ [27.5, 19.5, 11, 1], abs=0.06)
    assert lesion["size_mm"] == [18, 16, 16] and "drawn on one slice" in lesion["doubts"][0]
    assert np.linalg.norm(lesion["centre_lps_mm"] - CENTRE) < 5


def test_a_box_from_another_frame_of_reference_gets_no_score(cbm_model, exam, tmp_path):
    folder, slices, positions = exam
    foreign = segmentation(slices, ball(positions, 7) > 0.5)
    foreign.FrameOfReferenceUID = "1.2.7"
    (lesion,) = deploy(cbm_model, folder, tmp_path / "out", "--box", save(foreign, tmp_path / "seg"))["cases"]
    assert lesion["probability"] is None and "another frame of reference" in lesion["reason"]


@pytest.mark.cuda
def test_the_application_gives_the_cpus_probability_on_cuda(cbm_model, exam, tmp_path):
    (exam[0] / "box.mrk.json").write_text(json.dumps(as_markups(Box.from_millimetres(BOX), "lesion")))
    cpu, cuda = (deploy(cbm_model, exam[0], tmp_path / name, "--device", name)["cases"][0] for name in ("cpu", "cuda"))
    assert [cuda["probability"], cuda["score"]] == pytest.approx([cpu["probability"], cpu["score"]], abs=1e-5)


def test_a_role_adds_a_phase_and_a_reason_names_no_file(cbm_model, exam, tmp_path):
    folder = exam[0]
    for path in folder.iterdir():
        if (one := pydicom.dcmread(path)).SeriesNumber == 4:
            one.SeriesDescription = "T2 by mistake"
            one.RepetitionTime, one.EchoTime = 4000, 90
            one.save_as(path)
    box = tmp_path / "Plantedname_12.mrk.json"
    box.write_text(json.dumps(as_markups(Box.from_millimetres(BOX), "lesion")))
    (lesion,) = deploy(cbm_model, folder, tmp_path / "out", "--box", box, "--role", "4=dce_phase")["cases"]
    assert lesion["kinetics"]["curve"] == [100, 250, 220, 190]
    box.write_text('{"markups": [')
    (refused,) = deploy(cbm_model, folder, tmp_path / "damaged", "--box", box)["cases"]
    assert refused["reason"].startswith("a markups file cannot be read") and "Planted" not in refused["reason"]


def test_a_real_segmentation_gives_the_box_of_its_collection(real_mri):
    dce, reference = real_mri["ucsf"]
    (seg,) = (dce.parent / "breast_tissue_seg").iterdir()
    assert dicom_boxes(seg, {}.get, lesions_only=True) == []
    (drawn,) = dicom_boxes(seg, {}.get, lesions_only=False)
    np.testing.assert_allclose(np.ravel(np.percentile(drawn.box.points(), [0, 100], axis=0)), reference, atol=4)


def test_only_recombined_mammograms_are_scored_unless_a_role_is_given(cem_model, real_data, tmp_path, capsys):
    film = pydicom.dcmread(min(real_data.glob("cem/cbis_ddsm_dicom_quarter/*LEFT_MLO*"))).pixel_array
    tags = {"Modality": "MG", "StudyInstanceUID": "1.2", "ImageLaterality": "L", "ViewPosition": "MLO"}
    tags |= {"SpecificCharacterSet": "ISO_IR 100", "PatientName": "Müller^Zoë"}
    source = pydicom.dcmread(save(dataset(film, **tags), tmp_path / "in/a"))
    (plain,) = deploy(cem_model, tmp_path / "in", tmp_path / "plain")["cases"]
    assert plain["probability"] is None and "no series has the role recombined" in plain["reason"]
    (named,) = deploy(cem_model, tmp_path / "in", tmp_path / "named", "--role", "1=recombined")["cases"]
    assert (named["case_id"], named["status"]) == ("image 1 L MLO", "ok")

    command = ["deploy", "run", str(cem_model), str(tmp_path / "in"), "-o"]
    assert main([*command, str(tmp_path / "named")]) == main([*command, str(tmp_path / "x"), "--role", "9=t2"]) == 1
    save(dataset(film, **tags, PatientID="another"), tmp_path / "in/b")
    assert main([*command, str(tmp_path / "x")]) == 1 and not (tmp_path / "x").exists()
    errors = capsys.readouterr().err
    assert all(text in errors for text in ("exists already", "no series 9", "holds 2 studies"))
    assert '"Left"' in check_dicom(tmp_path / "named", source)


def test_the_packaged_application_runs_on_its_own_code_as_in_its_container(model, real_dicom, tmp_path, capsys):
    package = tmp_path / "package"
    assert main(["deploy", "package", str(model), "-o", str(package)]) == 0
    assert "--tag monai-breast-baa-mil-synthetic:" in capsys.readouterr().out
    (config := ApplicationConfiguration()).read(package / "app.yaml")
    assert "(synthetic)" in config.title() and list(Models().build(package / "models")) == ["model"]
    assert "monai-deploy-app-sdk==4.0.0" in (package / "app/requirements.txt").read_text()
    study = real_dicom / "acrin_flt_breast_013"
    places = {"INPUT": study, "OUTPUT": tmp_path / "out", "MODEL": package / "models"}
    container = os.environ | {f"HOLOSCAN_{name}_PATH": str(path) for name, path in places.items()}
    container.pop("PYTHONDONTWRITEBYTECODE", None)  # its bytecode shows whose code ran
    container.pop("PYTHONPYCACHEPREFIX", None)
    subprocess.run([sys.executable, package / "app"], env=container, cwd=tmp_path, check=True)
    assert list((package / "app/monai_breast").glob("__pycache__"))
    (case,) = load(tmp_path / "out/result.json")["cases"]
    assert case["score"] == pytest.approx(Predictor(model)({"image": study}, explain=False).score, abs=1e-5)
    check_dicom(tmp_path / "out", pydicom.dcmread(min(study.iterdir())))
