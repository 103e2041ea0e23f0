"""A name and a birth date in every header and in spare columns, and awkward ids, through every command."""

import base64
import csv
import re
import socket
import zipfile

import cv2
import nibabel
import numpy as np
import pandas as pd
import pydicom
import pytest

from monai_breast.cli import main
from monai_breast.data.files import read_csv
from monai_breast.phantoms.chest_ct import Chest
from tests.dicom_files import BIRTH_DATE, NAME, dataset, save, write_series
from tests.mri_files import mr_slices, write_dicom
from tests.studies import run_small, run_small_cbm, run_small_cem

PLANTED = re.compile(f"{NAME[:11]}|{BIRTH_DATE}|1957-03-11".encode(), re.IGNORECASE)


def patient(number):
    return ["$open('evaluated','w')", "=1+1", "@seed", "%run", "../../é#"][number % 5] + f"#<iframe>{number}"


def exam(number):
    tags = {"SpecificCharacterSet": "ISO_IR 100", "StudyInstanceUID": f"1.2.{number}", "StudyDate": "20240305"}
    return tags | {"PatientID": patient(number)}


def ct_rows(folder, request):
    for number in range(12):
        chest, heights = Chest.random(number, number % 2), np.arange(-90, 151, 20)
        tags = exam(number) | {
            "SeriesInstanceUID": f"1.3.{number}",
            "SeriesDescription": "Thorax",
            "PixelSpacing": [4.4] * 2,
        }
        write_series(folder / f"P{number}", [chest.slice(z, 96) for z in heights], heights, **tags)
        yield {"patient_id": patient(number), "label": number % 2, "image": f"P{number}"}


def cem_rows(folder, request):
    manifest = request.getfixturevalue("cem_manifest")
    for at, row in pd.read_csv(manifest).iterrows():
        tags = {
            "Modality": "MG",
            "ImageType": ["DERIVED", "PRIMARY", "", "RECOMBINED"],
            "SeriesInstanceUID": f"1.3.{at}",
        }
        tags |= exam(at // 4) | {"ImageLaterality": row["side"], "ViewPosition": row["view"]}
        save(dataset(cv2.imread(str(manifest.parent / row["image"]), 0), **tags), folder / f"P{at // 4}/{at}")
        yield {
            "patient_id": patient(at // 4),
            "case_id": patient(at),
            "label": row["label"],
            "image": f"P{at // 4}/{at}",
        }


def mri_rows(folder, request):
    manifest = request.getfixturevalue("cbm_manifest")
    rows = pd.read_csv(manifest).drop_duplicates("patient_id").reset_index()
    for number, row in rows.groupby("label").head(6).reset_index(drop=True).iterrows():
        scan = nibabel.load(manifest.parent / row["dce"])
        for phase, values in enumerate(np.moveaxis(scan.get_fdata().clip(0), -1, 0)[:3]):
            tags = exam(number) | {"SeriesInstanceUID": f"1.3.{number}.{phase}", "SeriesNumber": phase + 1}
            tags |= {"AcquisitionTime": f"100{2 * phase}00", "RepetitionTime": 5, "EchoTime": 2}
            write_dicom(folder / f"P{number}", mr_slices(values, np.diag([-1, -1, 1, 1]) @ scan.affine, **tags))
        box = manifest.parent / row["box"] if row["box"].endswith(".json") else row["box"]
        yield {"patient_id": patient(number), "dce": f"P{number}", "box": box} | dict(row[["label", "concepts"]])


def contents(path):
    """With what archives and pages hold in packed form."""
    yield (data := path.read_bytes())
    yield from map(base64.b64decode, re.findall(rb"svg\+xml;base64,([\w+/=]+)", data))
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            yield from (archive.read(name).replace(b"\0", b"") for name in archive.namelist())


@pytest.mark.parametrize(
    ("bundle", "rows", "run", "warm"),
    [
        ("baa_mil", ct_rows, run_small, "study"),
        ("cem", cem_rows, run_small_cem, "cem_study"),
        ("cbm", mri_rows, run_small_cbm, "cbm_study"),
    ],
)
def test_names_reach_only_dicom_results_ids_stay_text_and_nothing_uses_the_network(
    bundle, rows, run, warm, request, tmp_path, monkeypatch, capfd
):
    request.getfixturevalue(warm)  # which has cached the ImageNet weights
    table = pd.DataFrame(rows(export := tmp_path / "export #1 é", request))
    table.assign(name=NAME, born="1957-03-11").to_csv(sheet := export / "$m.csv", index=False)
    (work := tmp_path / "work").mkdir()
    monkeypatch.chdir(work)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{work}/registry.db")
    reached = []

    def offline(*arguments, **_):
        reached.append(arguments)
        raise OSError("There is no network.")

    for owner, name in ((socket.socket, "connect"), (socket.socket, "connect_ex"), (socket, "getaddrinfo")):
        monkeypatch.setattr(owner, name, offline)

    run(sheet, work / "study", max_epochs=1)
    small = ["--set", "fold_count=2", *["--set", "register=false"] * (bundle == "cbm")]
    commands = [
        ["index", export, "-o", "series.csv"],
        ["check", bundle, sheet, *small, "-o", "check"],
        ["preview", bundle, sheet, *small, "-o", "preview"],
        ["export", "study", "-o", "model"],
        ["register", "model", "--name", "ours"],
        ["predict", "models:/ours@champion", sheet, "-o", "predictions"],
        ["deploy", "run", "model", export / "P4", "-o", "results"],
    ]
    assert [main(list(map(str, command))) for command in commands] == [0] * len(commands)
    files = [path for path in work.rglob("*") if path.is_file()]
    assert {path for path in files if any(map(PLANTED.search, contents(path)))} == set(work.glob("results/*.dcm"))
    assert (PLANTED.search("".join(capfd.readouterr()).encode()), reached) == (None, [])

    assert {path.name for path in tmp_path.iterdir()} == {export.name, work.name} and not (work / "evaluated").exists()
    assert [path for path in files if path.suffix == ".html" and b"<iframe" in path.read_bytes()] == []
    tables = (csv.reader(path.read_text("utf-8").splitlines()) for path in files if path.suffix == ".csv")
    assert [cell for rows in tables for row in rows for cell in row if cell.startswith(("=", "@"))] == []
    for name, column in (("series.csv", "patient_id"), ("predictions/predictions.csv", "case_id")):
        assert {row[column] for row in read_csv(work / name)} >= set(table["patient_id"])
    assert {pydicom.dcmread(path).PatientID for path in work.glob("results/*.dcm")} == {patient(4)}
