import shutil

import cv2
import numpy as np
import openpyxl
import pandas as pd
import pytest
from pydicom import Dataset
from pydicom.uid import DigitalMammographyXRayImageStorageForPresentation, RLELossless

from monai_breast.cli import main
from monai_breast.data.manifest import read_manifest
from monai_breast.errors import InputError
from monai_breast.phantoms.mammograms import draw_anatomy, draw_recombined
from monai_breast.transforms.mammogram import LoadMammogramd
from tests.dicom_files import ct_slice, dataset, save
from tests.films import dice

ANATOMY = draw_anatomy(np.random.default_rng(0), "MLO")
PIXELS = draw_recombined(np.random.default_rng(0), ANATOMY, "malignant")[0]
MAMMOGRAM = {"SOPClassUID": DigitalMammographyXRayImageStorageForPresentation, "Modality": "MG", "BitsStored": 12}


def item(**tags):
    one = Dataset()
    one.update(tags)
    return one


def picture(path, pixels=PIXELS):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), pixels)
    return path


def load(path, **case):
    return LoadMammogramd("image")({"image": path, **case})


@pytest.mark.parametrize("shape", ["INVERSE", "IDENTITY", ""])
def test_a_compressed_negative_shows_as_its_png_and_names_its_view(shape, tmp_path):
    tags = {"WindowCenter": 2048, "WindowWidth": 4096, "PresentationLUTShape": shape, "VOILUTSequence": []}
    tags["ViewCodeSequence"] = [item(CodeValue="399368009", CodingSchemeDesignator="SCT")]
    stored = (4095 - PIXELS / 255 * 4095).round().astype(np.uint16)
    one = dataset(stored, PhotometricInterpretation="MONOCHROME1", **MAMMOGRAM, **tags)
    one.compress(RLELossless)
    case = load(save(one, tmp_path / "IM0"))
    np.testing.assert_allclose(case["image"][0] * 255, PIXELS, atol=0.1)
    assert case["image_digests"].keys() == load(picture(tmp_path / "a.png"))["image_digests"].keys()
    assert (case["image_view"], load(tmp_path / "IM0", view=["cc"])["image_view"]) == ("MLO", "CC")


@pytest.mark.parametrize("bits", [12, 16])
def test_of_several_tables_and_windows_the_first_table_is_used_and_padding_is_black(bits, tmp_path):
    stored = np.where(ANATOMY.tissue, 2000 + PIXELS.astype(np.uint16), 25).astype(np.uint16)
    tables = [(np.linspace(0.2, 1, 256) ** power * 4095).astype("<u2") for power in (2, 1, 3)]
    tags = {"WindowCenter": [2100, 2050, 2150], "WindowWidth": [300, 200, 400], "VOILUTFunction": "SIGMOID"}
    tags["VOILUTSequence"] = [Dataset() for _ in tables]
    for entry, table in zip(tags["VOILUTSequence"], tables, strict=True):
        entry.add_new("LUTDescriptor", "US", [256, 2000, bits])
        entry.add_new("LUTData", "OW", table.tobytes())
    one = dataset(stored, **MAMMOGRAM, **tags)
    one.add_new("PixelPaddingValue", "US", 0)
    one.add_new("PixelPaddingRangeLimit", "US", 30)
    shown = load(save(one, tmp_path / "IM0"))["image"][0].numpy()
    assert not shown[~ANATOMY.tissue].any()
    assert np.corrcoef(shown[ANATOMY.tissue], tables[0][PIXELS[ANATOMY.tissue]])[0, 1] > 0.99999
    assert shown.max() > 0.4


def test_bright_padding_does_not_set_the_range_of_an_image_without_a_window(tmp_path):
    one = dataset(np.where(ANATOMY.tissue, PIXELS, np.uint16(4095)), **MAMMOGRAM)
    one.add_new("PixelPaddingValue", "US", 4095)
    shown = load(save(one, tmp_path / "IM0"))["image"][0].numpy()
    assert (shown.max(), shown[~ANATOMY.tissue].max()) == pytest.approx((1, 0))


def test_raw_images_and_negatives_are_doubtful(tmp_path):
    raw = save(dataset(PIXELS, Modality="MG", PresentationIntentType="FOR PROCESSING"), tmp_path / "raw")
    paths = (raw, picture(tmp_path / "negative.png", ~PIXELS), picture(tmp_path / "usual.png"))
    assert [len(load(path)["image_doubts"]) for path in paths] == [1, 1, 0]


def test_a_linked_image_keeps_its_name(tmp_path):
    (tmp_path / "P1.png").symlink_to(picture(tmp_path / "blob.png").rename(tmp_path / "9f3a"))
    (tmp_path / "m.csv").write_text("image\nP1.png\n")
    (case,) = read_manifest(tmp_path / "m.csv", "cem", labelled=False).cases
    assert (LoadMammogramd("image")(case)["image"][0].numpy() == PIXELS).all()


def test_what_is_no_mammogram_is_named(tmp_path):
    files = {
        "modality CT": save(ct_slice(PIXELS.astype(int)), tmp_path / "ct"),
        "holds 2 images|2 images have no positions": save(
            dataset(np.stack([PIXELS] * 2), Modality="MG"), tmp_path / "t"
        ),
        "is blank": picture(tmp_path / "blank.png", PIXELS * 0),
        "thumbnail": picture(tmp_path / "small.png", PIXELS[::10, ::10]),
    }
    for message, path in files.items():
        with pytest.raises(InputError, match=f"row 7: .*({message})"):
            load([path], rows=[7])
    with pytest.raises(InputError, match=r"small\.png is 26 x 39 pixels, and its image 256 x 384"):
        load(picture(tmp_path / "a.png"), mask=tmp_path / "small.png")
    with pytest.raises(InputError, match="no black pixel"):
        load(tmp_path / "a.png", mask=picture(tmp_path / "coloured.png", np.uint8(30 + 200 * ANATOMY.breast)))


def test_each_row_is_a_case_and_a_patient_may_have_both_labels(tmp_path):
    for name in ("a/x.png", "b/x.png", "y.png"):
        picture(tmp_path / name)
    rows = (
        "Patient ID;Label;Image;Side;View\n1;Malignant;a/x.png;left;mlo\n1;normal;b\\x.png;R;R-CC\n2;0;y.png;n/a;ML\n"
    )
    (tmp_path / "m.csv").write_text(rows)
    cases = read_manifest(tmp_path / "m.csv", "cem").cases
    assert [(case["case_id"], case["label"], *case["side"], *case["view"]) for case in cases] == [
        ("a/x.png", 1, "L", "MLO"),
        ("b/x.png", 0, "R", "CC"),
        ("y", 0, None, None),
    ]
    (tmp_path / "m.csv").write_text(rows + "2;0;y.png;B;AP\n")
    with pytest.raises(InputError, match=r"(?s)3 problems.*also row 4.*side 'B'.*view 'AP'"):
        read_manifest(tmp_path / "m.csv", "cem")


def test_the_preview_writes_masks_at_the_inputs_size_and_keeps_an_edited_one(tmp_path, capsys):
    picture(tmp_path / "a/x.png"), picture(tmp_path / "b/x.jpg", PIXELS[:, ::-1]), picture(tmp_path / "own.png")
    picture(tmp_path / "negative.png", ~PIXELS), picture(tmp_path / "drawn.png", np.uint8(ANATOMY.muscle))
    rows = "case_id,image,mask\n1,a/x.png\n2/<b>,b/x.jpg\n3,own.png,drawn.png\n4,negative.png\n"
    (tmp_path / "m.csv").write_text(rows + "5,absent.png\n")
    arguments = ["preview", "cem", str(tmp_path / "m.csv"), "-o", str(tmp_path / "out")]
    assert main(arguments) == 1
    assert "row 6: 'absent.png' does not exist" in capsys.readouterr().err
    masks = {path.stem: cv2.imread(str(path), 0) > 0 for path in (tmp_path / "out/masks").iterdir()}
    assert dice(masks["x_1"], ANATOMY.breast) > 0.97
    assert dice(masks["x_2_b_"], ANATOMY.breast[:, ::-1]) > 0.97
    assert (masks["own"] == ANATOMY.muscle).all()
    assert pd.read_csv(tmp_path / "out/preview.csv")["doubts"].notna().tolist() == [False, False, True, True]
    page = (tmp_path / "out/index.html").read_text()
    assert page.index("<h3>3") < page.index("<h3>4") < page.index("<h3>1") < page.index("<h3>2/&lt;b&gt;")

    edited = picture(tmp_path / "out/masks/x_1.png", PIXELS).read_bytes()
    (tmp_path / "m.csv").write_text(rows.replace(",drawn.png", ""))
    assert main(arguments) == 0
    assert (tmp_path / "out/masks/x_1.png").read_bytes() == edited
    assert "was edited and is kept" in pd.read_csv(tmp_path / "out/preview.csv")["doubts"][0]
    assert dice(cv2.imread(str(tmp_path / "out/masks/own.png"), 0) > 0, ANATOMY.breast) > 0.97


@pytest.mark.parametrize("second", ["P9_L_CM_MLO_2", "P9_L_CM_MLO"])
def test_a_download_with_stray_spaces_and_a_second_exposure(second, tmp_path):
    names = ["P3_L_CM_CC ", "P9_L_CM_MLO", "P9_L_CM_MLO_2"]
    for name in names:
        picture(tmp_path / f"CDD-CESM/Subtracted images of CDD-CESM/{name}.jpg")
    picture(tmp_path / "CDD-CESM/Low energy images of CDD-CESM/P3_L_DM_CC.jpg")
    book = openpyxl.Workbook()
    for sheet in (book.active, book.create_sheet("all")):
        sheet.append(["Image_name", "Age", "BIRADS", "Machine", "Pathology Classification/ Follow up"])
        sheet.append([names[0], 50, "3$2", 1, "Malignant"])
    for name in (names[1], second, "P3_L_DM_CC", "P4_R_CM_CC"):
        sheet.append([name, 60, 1, 1, "Normal"])
    book.save(tmp_path / "Radiology-manual-annotations.xlsx")

    arguments = ["cdd-cesm", str(tmp_path), "-o", str(tmp_path / "m.csv")]
    assert (main(arguments), main(arguments)) == (0, 1)
    moved = shutil.copytree(tmp_path, tmp_path.with_name(f"{tmp_path.name}_moved"))
    cases = read_manifest(moved / "m.csv", "cem").cases
    assert [(case["patient_id"], case["label"]) for case in cases] == [("P3", 1), ("P9", 0), ("P9", 0)]
    assert cases[0]["image"][0].startswith(str(moved))
    assert main(["cdd-cesm", str(tmp_path), "-o", str(tmp_path / "low.csv"), "--low-energy"]) == 0
    assert pd.read_csv(tmp_path / "low.csv")["case_id"].tolist() == ["P3_L_DM_CC"]


def test_every_real_workbook_gives_the_published_counts_from_one_folder(real_data, tmp_path):
    download = real_data / "cem/cdd_cesm"
    workbooks = list(download.glob("annotations/*annotations.*"))
    assert len(workbooks) == 3
    for number, workbook in enumerate(workbooks):
        assert (
            main(["cdd-cesm", str(download), "--workbook", str(workbook), "-o", str(tmp_path / f"{number}.csv")]) == 0
        )
        table = pd.read_csv(tmp_path / f"{number}.csv")
        assert table["label"].value_counts().to_dict() == {"normal": 333, "malignant": 268, "benign": 205}
        assert (table["patient_id"].nunique(), table["image"].str.contains("cm_512").all()) == (261, True)
