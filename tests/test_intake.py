import shutil
import tarfile
from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import pytest

from monai_breast.cli import main
from monai_breast.data.images import read_image
from monai_breast.data.manifest import read_manifest
from tests.dicom_files import BIRTH_DATE, NAME, ct_slice, dataset
from tests.exports import AFFINE, CEM_HABITS, MR_HABITS, Export
from tests.mri_files import BOX, mr_slices
from tests.test_lesion_boxes import through


def table(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


@pytest.fixture(scope="module")
def indexed(tmp_path_factory):
    export = Export(tmp_path_factory.mktemp("pacs") / "export")
    for number, vendor in enumerate(MR_HABITS, start=7):
        export.mri(vendor, f"00{number}")
    for vendor in CEM_HABITS:
        export.cem(vendor, f"{vendor}-1")
    export.cem("GE", "GE-1", "20240503")
    export.ct("CT 1")
    (export.folder / "a/notes.txt").write_text("text")
    (export.folder / "b/cut").write_bytes((export.folder / "b/1/IM1").read_bytes()[:150])
    shutil.copyfile(export.folder / "b/1/IM1", export.folder / "IM1 (copy)")
    index = export.folder.parent / "series.csv"
    assert main(["index", str(export.folder), "-o", str(index)]) == 0
    return export, index


def draft(bundle, index, rows, tmp_path, *options):
    """Through a sheet with a title, empty rows, its own names and a column that must not be copied."""
    book = openpyxl.Workbook()
    for row in (["Our cohort"], [], *([*row, NAME] for row in rows), []):
        book.active.append(row)
    book.save(tmp_path / "labels.xlsx")
    words = ["--columns", '{"patient_id": "MRN", "label": "Histology"}', "--labels", '{"IDC": 1, "FA": 0}']
    assert (
        main(
            [
                "draft",
                bundle,
                str(index),
                str(tmp_path / "labels.xlsx"),
                "-o",
                str(tmp_path / "m.csv"),
                *words,
                *options,
            ]
        )
        == 0
    )
    assert NAME not in (tmp_path / "m.csv").read_text()
    remarks = table(tmp_path / "m_remarks.csv")
    return read_manifest(tmp_path / "m.csv", bundle), sorted(zip(remarks["row"], remarks["kind"], strict=True))


def test_every_series_has_its_role_and_no_name(indexed, tmp_path):
    export, index = indexed
    rows = table(index)
    assert dict(zip(rows["series_uid"], rows["role"], strict=True)) == export.roles and rows["reason"].all()
    assert rows["images"].astype(int).sum() == export.count
    assert rows.query("patient_id == '007' and phase != ''")["phase"].tolist() == ["1", "2", "3", "4"]
    assert NAME not in index.read_text() and BIRTH_DATE not in index.read_text()
    assert main(["index", str(export.folder), "-o", str(index)]) == 1  # its roles may have been corrected
    assert main(["index", str(export.folder), "-o", str(tmp_path / "named.csv"), "--names"]) == 0
    assert set(table(tmp_path / "named.csv")["patient_name"]) == {NAME}


def test_an_mri_draft_is_read_though_all_series_share_their_folders(indexed, tmp_path):
    box = " ".join(map(str, BOX))
    rows = [[" mrn ", "HISTOLOGY", "Box", "Age"], [7, "idc ", box, 50], ["008", "FA", box, 41], [9, "FA", box, ""]]
    rows += [[10, "FA", box, 1], ["", "FA", box, 1], [9, "unclear", box, 1]]
    manifest, remarks = draft("cbm", indexed[1], rows, tmp_path, "--covariates", "age")
    assert [(case["patient_id"], case["label"]) for case in manifest.cases] == [("007", 1), ("008", 0), ("009", 0)]
    assert remarks == [("4", "check"), ("6", "check"), ("7", "unmatched"), ("8", "unmatched"), ("9", "unreadable")]
    assert table(tmp_path / "m.csv")["age"].tolist() == ["50", "41", ""]
    for lesion in map(through, manifest.cases):
        np.testing.assert_allclose(lesion["facts"]["curve"], [100, 250, 220, 190], atol=4)
        assert (lesion["t2"].pixels().max(), lesion["facts"]["b_value"]) == (190, 800)
        assert lesion["adc"].pixels().min() == pytest.approx(0.9)


def test_a_cem_draft_labels_each_breast_and_guesses_nothing(indexed, tmp_path):
    rows = [
        ["MRN", "Histology", "Laterality", "Study date"],
        ["hologic-1", "IDC", "left", date(2024, 3, 5)],
        ["HOLOGIC-1", "FA", "R", "5.3.24"],
        ["SIEMENS-1", "IDC", "n/a", ""],  # which breast?
        ["GE-1", "FA", "L", "03/05/2024"],  # she came on 5 March and on 3 May
        ["GE-1", "FA", "R", "3 May 2024"],
        ["GE-1", "FA", "R", "2024-03-05"],
        ["GE-1", "IDC", "R", "20240305"],  # against the row before
    ]
    manifest, remarks = draft("cem", indexed[1], rows, tmp_path)
    found = sorted((case["patient_id"], *case["side"], *case["view"], case["label"]) for case in manifest.cases)
    breasts = [("GE-1", "R", 0), ("HOLOGIC-1", "L", 1), ("HOLOGIC-1", "R", 0)]
    assert found == [(patient, side, view, label) for patient, side, label in breasts for view in ("CC", "MLO")]
    assert [row for row, kind in remarks if kind == "ambiguous"] == ["10", "6", "7", "9"]


def test_a_case_keeps_its_id_when_the_sheet_is_sorted_and_numbers_are_not_run_together(tmp_path):
    export, index = Export(tmp_path / "export"), tmp_path / "series.csv"
    export.cem("GE", "1-23")
    assert main(["index", str(export.folder), "-o", str(index)]) == 0
    rows, found = [["01-23", "IDC", "L"], ["01-23", "FA", "R"], ["12-3", "FA", "R"]], []
    for order in (1, -1):
        (folder := tmp_path / str(order)).mkdir()
        manifest, remarks = draft("cem", index, [["MRN", "Histology", "side"], *rows[::order]], folder)
        found.append({case["case_id"]: case["image"] for case in manifest.cases})
        assert [kind for _, kind in remarks].count("unmatched") == 1
    assert found[0] == found[1] and len(found[0]) == 4


def test_look_alike_descriptions_do_not_mislead(tmp_path):
    export, pixels = Export(tmp_path / "export"), np.zeros((8, 8), np.uint16)
    names = {"L CC sub-areolar": "mammogram", "Mammo des seins": "mammogram", "DES RMLO": "recombined"}
    for patient, (name, role) in enumerate(names.items()):
        export.add(role, [dataset(pixels, Modality="MG")], str(patient), SeriesDescription=name)
    for tags in ({"SeriesDescription": "Low dose lung"}, {"BodyPartExamined": "ABDOMEN", "ProtocolName": "Chest abd"}):
        export.add("chest_ct", [ct_slice(pixels, z, z, **tags) for z in range(3)], "ct")
    volume = np.zeros((24, 24, 12))
    for minute, (name, kind, role) in enumerate(
        [("dyn test", "W", "t1"), *[("dyn", "W", "dce_phase"), ("dyn", "F", "t1")] * 2, ("sdyn", "W", "subtraction")]
    ):
        tags = {"SeriesDescription": name, "ImageType": ["ORIGINAL", kind], "AcquisitionTime": f"100{minute}00"}
        export.add(role, mr_slices(volume, AFFINE), "mr", **tags)
    export.add("other", mr_slices(volume, AFFINE), "mr", SeriesDescription="STIR silicone")
    assert main(["index", str(export.folder), "-o", str(tmp_path / "series.csv")]) == 0
    assert table(tmp_path / "series.csv").set_index("series_uid")["role"].to_dict() == export.roles


def test_a_ct_draft_takes_the_soft_kernel_unless_the_index_is_corrected(indexed, tmp_path):
    rows = table(indexed[1])
    soft, sharp = (rows.index[rows["description"] == name][0] for name in ("Thorax 3.0", "Thorax 1.0"))
    rows.assign(role=rows["role"].mask(rows.index == soft, "Other")).to_csv(
        edited := indexed[1].with_name("edited.csv"), sep=";"
    )
    for index, expected in ((indexed[1], soft), (edited, sharp)):
        (folder := tmp_path / index.stem).mkdir()
        (case,) = draft("baa_mil", index, [["MRN", "Histology"], ["ct1", "IDC"]], folder)[0].cases
        assert case["image"][0].endswith(rows["path"][expected]) and len(read_image(case["image"][0]).pixels) == 3


def test_real_series_have_their_roles_and_join_real_sheets(real_data, tmp_path):
    for archive in real_data.rglob("*.tar.xz"):
        with tarfile.open(archive) as opened:
            opened.extractall(tmp_path / "export", filter="data")
    shutil.copytree(real_data / "cem/cbis_ddsm_dicom_quarter", tmp_path / "export/films")
    assert main(["index", str(tmp_path / "export"), "-o", str(tmp_path / "series.csv")]) == 0
    rows = table(tmp_path / "series.csv")
    assert set(rows.query("modality == 'CT'")["role"]) == {"chest_ct"}
    assert rows.query("patient_id == 'Breast_MRI_153'")["role"].tolist() == [*["dce_phase"] * 5, "t1"]
    assert rows[rows["path"].str.contains("UCSF")]["role"].tolist() == ["dce", "other", "other"]
    films = rows.query("role == 'mammogram'")
    assert sorted(films["side"] + films["view"]) == ["LCC", "LMLO", "RCC", "RMLO"]
    sheet = real_data / "mri/noncommercial/tables/duke_Clinical_and_Other_Features.xlsx"
    words = ["--columns", '{"label": "ER"}', "--worksheet", "Data", "-o", str(tmp_path / "m.csv")]
    assert main(["draft", "cbm", str(tmp_path / "series.csv"), str(sheet), *words]) == 0
    assert table(tmp_path / "m.csv")["dce"].str.count(";").tolist() == [4]
