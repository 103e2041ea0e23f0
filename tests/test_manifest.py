import csv
import io

import openpyxl
import pytest
import xlwt
from hypothesis import given
from hypothesis import strategies as st

from monai_breast.data.files import read_csv, write_csv
from monai_breast.data.layouts import parse_slices
from monai_breast.data.manifest import read_manifest
from monai_breast.errors import InputError

ROWS = [
    ["patient_id", "label", "image"],
    ["007", "1", "a.png"],
    ["07", "0", "b.png"],
    ["None", "0", "c.png"],
    ["Zoë, #2", "1", "d.png"],
]
EXPECTED = {"007": 1, "07": 0, "None": 0, "Zoë, #2": 1}


@pytest.fixture
def folder(tmp_path):
    for name in "abcdef":
        (tmp_path / f"{name}.png").touch()
    return tmp_path


def read(folder, rows, separator=",", encoding="utf-8", **options):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    (folder / "m.csv").write_bytes(text.getvalue().encode(encoding))
    return read_manifest(folder / "m.csv", "baa_mil", **options)


def labels(manifest):
    return {case["patient_id"]: case["label"] for case in manifest.cases}


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_ids_stay_text_however_the_sheet_is_saved(folder, separator, encoding):
    assert labels(read(folder, ROWS, separator, encoding)) == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("patient", ["é#1", "Müller", "№", "µ±1", "../é<1>", "Ñ_7°"])
def test_a_rare_accent_is_not_misread(folder, patient, encoding):
    patient = patient.encode(encoding, "replace").decode(encoding)
    assert labels(read(folder, [*ROWS[:3], [patient, "1", ROWS[3][2]]], ",", encoding))[patient] == 1


@pytest.mark.parametrize("patient", ["Иванова".encode("cp1251"), "王红".encode("gbk"), "José".encode() + b"\xff"])
def test_another_encoding_is_refused_and_not_garbled(folder, patient):
    (folder / "m.csv").write_bytes(b"patient_id,label,image\n" + patient + b",1,a.png\n")
    with pytest.raises(InputError, match="CSV UTF-8"):
        read_manifest(folder / "m.csv", "baa_mil")


def test_titles_blank_rows_letter_case_and_spaces_change_nothing(folder):
    body = [[f" {patient} ", ("Benign", "MALIGNANT ")[int(label)], image] for patient, label, image in ROWS[1:]]
    manifest = read(folder, [["Cohort of 2026"], [], ["Patient ID", " LABEL", "Image"], ["", "", ""], *body])
    assert labels(manifest) == EXPECTED
    assert manifest.cases[0]["rows"] == [5]


def test_xlsx_ids_are_what_excel_shows(folder):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("cases")
    for row in (ROWS[0], [7, 1.0, "a.png"], [7, False, "b.png"], *ROWS[3:]):
        sheet.append(row)
    sheet["A2"].number_format, sheet["A3"].number_format = "000", "00"
    book.save(folder / "m.xlsx")
    assert labels(read_manifest(folder / "m.xlsx", "baa_mil")) == EXPECTED


def test_xls(folder):
    book = xlwt.Workbook()
    sheet = book.add_sheet("cases")
    for row, cells in enumerate(ROWS):
        for column, cell in enumerate(cells):
            sheet.write(row, column, int(cell) if row and column == 1 else cell)
    book.save(folder / "m.xls")
    assert labels(read_manifest(folder / "m.xls", "baa_mil")) == EXPECTED


def test_every_problem_is_listed_with_its_row(folder):
    rows = [ROWS[0], ["a", "", "a.png"], ["b", "maybe", "b.png"], ["c", "1", "gone.png"], ["", "1", "c.png"]]
    rows += [["d", "1", "d.png"], ["d", "0", "e.png"], ["e", "0", "d.png"], ["D", "1", "f.png"]]
    with pytest.raises(InputError) as raised:
        read(folder, rows)
    expected = ["7 problems", "row 2: label is blank", "row 3: label 'maybe'", "row 4: 'gone.png' does not exist"]
    expected += ["row 5: patient_id is blank", "row 7: label differs from row 6", "row 8: patients 'd' (row 6) and 'e'"]
    expected += ["row 9: patient_id 'D' is 'd'"]
    for line, start in zip(str(raised.value).splitlines(), expected, strict=True):
        assert start in line


@pytest.mark.parametrize("cell", ["-1", "2", "0.5", "0.1", "1?", "malignant?", "NA"])
def test_a_doubtful_label_is_never_guessed(folder, cell):
    with pytest.raises(InputError, match="row 2: label"):
        read(folder, [ROWS[0], ["a", cell, "a.png"]])


def test_own_columns_and_label_words(folder):
    rows = [["Study no", "Histology", "image"], ["a", "1", "a.png"], ["b", "2.0", "b.png"]]
    with pytest.raises(InputError, match="no column 'patient_id'"):
        read(folder, rows)
    manifest = read(folder, rows, columns={"patient_id": "study no", "label": "Histology"}, labels={1: 0, 2: 1})
    assert labels(manifest) == {"a": 0, "b": 1}


def test_rows_of_a_case_form_a_bag_and_a_patient_may_have_both_labels(folder):
    rows = [[*ROWS[0], "case_id"], ["p", 1, "a.png", "x"], ["p", 0, "b.png", "y"], ["p", 1, "c.png", "x"]]
    cases = read(folder, rows).cases
    assert [(case["case_id"], case["label"], case["rows"]) for case in cases] == [("x", 1, [2, 4]), ("y", 0, [3])]


def test_only_requested_columns_are_kept(folder):
    manifest = read(folder, [[*ROWS[0], "Name", "Age"], ["p", 1, "a.png", "Plantedname", 61]], covariates=["age"])
    assert manifest.covariates == {"age": {"p": "61"}}
    assert "Plantedname" not in repr(manifest)


def test_a_patient_cannot_be_both_external_and_not(folder):
    rows = [
        [*ROWS[0], "case_id", "cohort"],
        ["p", 1, "a.png", "x", "External 1"],
        ["p", 1, "b.png", "y", "Non-external"],
    ]
    with pytest.raises(InputError, match="row 3: the patient is both external and not"):
        read(folder, rows)


def test_slice_lists():
    assert parse_slices("12, 14;20 - 22 9-8") == [8, 9, 12, 14, 20, 21, 22]
    for cell in ("2026-03-05 00:00:00", "3.5", "1-999999999"):
        with pytest.raises(InputError):
            parse_slices(cell)


@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1) | st.sampled_from(["=1+1", "'a", "@a"])
)
def test_written_text_is_never_a_formula_and_reads_back(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "table.csv"
    write_csv(path, ["id"], [{"id": text}])
    with path.open(newline="", encoding="utf-8") as file:
        assert not list(csv.reader(file))[1][0].startswith(("=", "+", "-", "@"))
    assert read_csv(path) == [{"id": text}]
