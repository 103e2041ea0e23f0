"""A live MONAI Label server, driven by MONAI Label's own client."""

import json
import time
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import psutil
import pytest
import requests
import SimpleITK as sitk
from monailabel.client.client import MONAILabelClientException

from monai_breast.data.annotations import AnnotationFolder
from monai_breast.data.boxes import Box, read_markups
from monai_breast.data.manifest import read_manifest
from monai_breast.errors import InputError
from monai_breast.serving.label.options import LabelOptions
from monai_breast.serving.label.worklist import Worklist
from monai_breast.serving.predictor import Predictor
from tests.mri_files import BOX, CENTRE, dce_values, grid, write_nifti
from tests.servers import labelling
from tests.studies import SMALL_CBM, load, predictions

CLEARED = {"type": "ROI", "coordinateSystem": "LPS", "center": [0, 0, 0], "size": [0, 0, 0]}


def overlap(first, second):
    a, b = first.points(), second.points()
    shared = (np.minimum(a.max(0), b.max(0)) - np.maximum(a.min(0), b.min(0))).clip(0).prod()
    return shared / (np.ptp(a, axis=0).prod() + np.ptp(b, axis=0).prod() - shared)


def slicer_file(path, *boxes):
    """As Submit writes it: with the plugin's own cleared ROI."""
    rois = [CLEARED | {"center": box.centre.tolist(), "size": box.size.tolist()} for box in boxes]
    path.write_text(json.dumps({"markups": [CLEARED, *rois]}))
    return str(path)


def refusal(call, *arguments):
    with pytest.raises(MONAILabelClientException) as caught:
        call(*arguments)
    return caught.value.msg


def worklist(sheet, **options):
    defaults = {"model": None, "overlays": [], "settings": {}, "device": "cpu", "rules": None, "subtract": False}
    return Worklist(LabelOptions(manifest=sheet, folder=sheet.parent / "boxes", **defaults | options))


def test_real_exams_are_annotated_before_any_model_exists(real_mri, real_data, tmp_path):
    rows = [
        {"patient_id": name, "label": "malignant", "dce": dce, "Name": "Plantedname"}
        for name, (dce, _) in real_mri.items()
    ]
    rows[0]["t2"] = real_data / "mri/tcga_AO_A03M/left_t2.nii.gz"
    pd.DataFrame(rows).to_csv(sheet := tmp_path / "m.csv", index=False)
    typed, truths = sheet.read_bytes(), {name: Box.from_millimetres(box) for name, (_, box) in real_mri.items()}
    with labelling(sheet) as client:
        url, replies = client.get_server_url(), [info := client.info()]
        assert {name: one["type"] for name, one in info["models"].items()} == {
            "lesion_box": "detection",
            "tighten_box": "deepgrow",
        }
        for _ in truths:
            sample = client.next_sample("random", {})
            image, truth = sitk.ReadImage(sample["path"]), truths[name := sample["id"]]
            assert requests.get(f"{url}/datastore/image", {"image": name}).content == Path(sample["path"]).read_bytes()
            proposal, about = client.infer("lesion_box", name, {})
            assert about["source"] == "proposed" and overlap(read_markups(Path(proposal)), truth) > 0.6
            # Slicer takes the corners in RAS order, so its indices can fall.
            ends = [
                image.TransformPhysicalPointToIndex(truth.centre + 3 + s * (truth.size / 2 + 10) * [-1, -1, 1])
                for s in (-1, 1)
            ]
            tight, _ = client.infer("tighten_box", name, {"roi": np.ravel(ends, "F").tolist(), "foreground": []})
            clicked, _ = client.infer(
                "tighten_box", name, {"foreground": [image.TransformPhysicalPointToIndex(about["centre_lps_mm"])]}
            )
            assert min(overlap(read_markups(Path(one)), truth) for one in (tight, clicked)) > 0.55
            replies += [
                sample,
                client.save_label(name, proposal),
                client.save_label(name, slicer_file(tmp_path / "s.json", truth)),
            ]
            assert replies[-1]["revision"] == 2
            if name == "tcga":
                placed = replies[-1]["sequences"]
                t2 = nibabel.load(rows[0]["t2"])
                middle = nibabel.affines.apply_affine(t2.affine, np.mean(placed["t2"]["voxels"], axis=0)) * [-1, -1, 1]
                assert np.abs(middle - truth.centre).max() < 2.5 and placed["t2"]["share_inside"] == 1
            reopened, about = client.infer("lesion_box", name, {})
            assert about["source"] == "saved" and overlap(read_markups(Path(reopened)), truth) > 0.999
            assert overlap(read_markups(Path(client.download_label(name, "1"))), read_markups(Path(proposal))) > 0.999
        assert client.next_sample("random", {}) == {} and client.next_sample("review", {})["id"] in truths
        replies.append(store := client.datastore())
        assert store["objects"]["duke"]["labels"]["final"]["info"]["annotator"] == "reader 1"
        assert not any(
            word in json.dumps(replies) for word in ("malignant", "Plantedname", "Breast_MRI", str(real_data))
        )

        far = Box(truths["duke"].centre + 900, truths["duke"].size)
        for boxes, cause in (([], "no ROI"), ([far], "outside its dce"), ([truths["duke"], far], "2 boxes")):
            assert cause in refusal(client.save_label, "duke", slicer_file(tmp_path / "s.json", *boxes))
        assert "no such image" in refusal(client.infer, "lesion_box", str(rows[0]["t2"]), {})
        assert "6 voxel indices" in refusal(client.infer, "tighten_box", "duke", {"roi": [1, 2]})
        assert "no model yet" in refusal(client.next_sample, "least_certain", {})
        assert requests.delete(f"{url}/datastore/label", params={"id": "duke", "tag": "final"}).status_code == 400
        assert requests.get(f"{url}/datastore/image", {"image": str(sheet)}).status_code == 404
        from_page = requests.post(f"{url}/activelearning/review", headers={"Origin": "http://page.example"})
        assert from_page.status_code == 403 and "access-control-allow-origin" not in from_page.headers
        assert requests.get(f"{url}/info/", headers={"Host": "page.example"}).status_code == 400
        sockets = [
            one for child in psutil.Process().children() for one in child.net_connections() if one.status == "LISTEN"
        ]
        assert {one.laddr.ip for one in sockets} == {"127.0.0.1"}

    boxed = tmp_path / "m_annotations/manifest.csv"
    assert sheet.read_bytes() == typed and "Plantedname" not in boxed.read_text()
    for case in read_manifest(boxed, "cbm").cases:
        assert case["label"] == 1 and overlap(read_markups(Path(case["box"])), truths[case["case_id"]]) > 0.999


def test_a_model_reports_orders_the_cases_and_is_retrained(cbm_manifest, cbm_model, lesions, tmp_path):
    table = pd.read_csv(cbm_manifest, dtype=str).rename(columns={"label": "Result"})
    table.to_csv(sheet := cbm_manifest.with_name("to_label.csv"), index=False)
    options = ["--columns", '{"label": "Result"}', *(f"--set={name}={value}" for name, value in SMALL_CBM.items())]
    predictor = Predictor(cbm_model, "cpu")
    doubt = {name: abs(predictor(case, explain=False).probability - 0.5) for name, case in lesions.items()}
    with labelling(sheet, "-o", tmp_path / "boxes", "--model", cbm_model, *options) as client:
        offered = [client.next_sample("least_certain", {})["id"] for _ in range(2)]
        assert [doubt[name] for name in offered] == pytest.approx(sorted(doubt.values())[:2], abs=1e-7)
        _, report = client.infer("lesion_report", name := offered[0], {})
        assert len(report["descriptors"]) == 47 and report["marks"] == ["synthetic"] and Path(report["page"]).exists()
        client.save_label(name, client.infer("lesion_box", name, {"propose_again": True})[0])
        client.train_start("cbm", {"max_epochs": 1, "seed": "$print('never run')"})
        while (status := client.train_status())["status"] in ("SUBMITTED", "RUNNING"):
            time.sleep(0.5)
        assert status["status"] == "DONE", status["details"]
        done = tmp_path / "boxes/rounds/001"
        assert (
            client.infer("lesion_report", name, {})[1]["model"]
            == Predictor(done / "model").record["version"]
            != report["model"]
        )
    assert pd.read_csv(done / "manifest.csv").set_index("case_id")["box"][name].endswith("/0001.mrk.json")
    assert set(predictions(done / "study")["case_id"]) <= set(lesions) and "seed" not in load(done / "arguments.json")


@pytest.mark.parametrize("axes", ["axial", "flipped", "sagittal", "oblique"])
def test_boxes_hold_in_any_orientation_and_a_label_image_is_one(axes, tmp_path):
    affine, positions = grid(axes)
    write_nifti(tmp_path / "dce.nii", values := dce_values(positions), affine)
    (tmp_path / "m.csv").write_text("case_id,dce\n=é/#1,dce.nii\n")
    cases, name = worklist(tmp_path / "m.csv", subtract=True), "=é/#1"
    cases.scratch.mkdir(parents=True)
    image = sitk.ReadImage(cases.image_path(name))
    assert image[image.TransformPhysicalPointToIndex(CENTRE)] == pytest.approx(150, abs=1)
    proposal = cases.proposed_box(name)
    assert np.abs(proposal.centre - CENTRE).max() < 1 and np.abs(proposal.size - 14).max() < 2.5
    cases.submit(name, write_nifti(tmp_path / "mask.nii.gz", values[..., 1] > 175, affine), "")
    assert np.abs(cases.stored_box(name).centre - CENTRE).max() < 1
    stored = load(cases.folder.revisions(name)[0])["markups"][0]
    assert np.linalg.det(np.reshape(stored["orientation"], (3, 3))) == pytest.approx(1)
    assert read_manifest(cases.folder.manifest_path, "cbm", labelled=False).cases[0]["case_id"] == name


def test_a_box_holds_for_its_own_scan_alone_and_unlabelled_rows_stay_out_of_training(tmp_path):
    affine, positions = grid()
    for name, curve in (("a.nii", (100, 250, 220)), ("again.nii.gz", (100, 250, 220)), ("b.nii", (100, 240, 210))):
        write_nifti(tmp_path / name, dce_values(positions, curve), affine)

    def opened(scan):
        (tmp_path / "m.csv").write_text(f"case_id,label,dce\nx,benign,{scan}\ny,,a.nii\n")
        (cases := worklist(tmp_path / "m.csv")).write_manifest()
        return cases

    cases = opened("a.nii")
    flat = cases.tightened_box("x", [12, 42, 10, 32, 11, 11], [])
    assert np.abs(flat.size - 14).max() < 2.5
    for name in "xy":
        cases.submit(name, Path(slicer_file(tmp_path / "s.json", flat, flat)), "")
    for scan, boxed in (("again.nii.gz", ["x"]), ("b.nii", []), ("a.nii", ["x"])):
        assert opened(scan).waiting() == ["x"] * (not boxed)
        assert pd.read_csv(cases.folder.manifest_path)["case_id"].tolist() == boxed


def test_ids_that_follow_the_row_order_and_foreign_folders_are_refused(tmp_path):
    (tmp_path / "dce.nii").touch()
    (tmp_path / "m.csv").write_text(f"patient_id,dce,box\na,dce.nii,\na,dce.nii,{' '.join(map(str, BOX))}\n")
    with pytest.raises(InputError, match="row 2: boxes are kept by id"):
        worklist(tmp_path / "m.csv")
    with pytest.raises(InputError, match="holds other files"):
        AnnotationFolder(tmp_path).claim()
    (tmp_path / "annotations.json").write_text('{"format_version": 2}')
    with pytest.raises(InputError, match="Upgrade"):
        AnnotationFolder(tmp_path).claim()
