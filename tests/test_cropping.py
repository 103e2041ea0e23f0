from dataclasses import replace

import cv2
import nibabel
import numpy as np
import pytest
import torch
from monai.transforms import Compose

from monai_breast.errors import InputError, input_error_behind
from monai_breast.phantoms.chest_ct import Chest
from monai_breast.transforms.bilateral import BilateralCrop, BilateralCropd
from monai_breast.transforms.breast_level import KeepBreastSlicesd
from monai_breast.transforms.ct_slices import LoadSlicesd
from monai_breast.transforms.torso import apply_window
from tests.benchmarks.baa_mil_fold_plain import paper_crops
from tests.dicom_files import ct_slice, save, write_series

CHEST = replace(Chest.random(1, malignant=True), lesion_side=1, lesion_z=0)  # in the patient's left breast
SLICE = CHEST.slice(0)
SOFT, LUNG = (400, 40), (1500, -600)


def prepare(path, method="anatomical", **columns):
    steps = Compose([LoadSlicesd("image"), KeepBreastSlicesd("image"), BilateralCropd("image", method=method)])
    return steps({"image": [str(path)], **{name: [value] for name, value in columns.items()}})


def picture(folder, grey):
    cv2.imwrite(str(folder / "a.png"), grey)
    return folder / "a.png"


def boxes(case):
    return [tuple(crop[name] for name in ("x0", "y0", "x1", "y1")) for crop in case["image_crops"]]


def covered(case, shape):
    masks = np.zeros((len(case["image_crops"]), *shape), dtype=bool)
    for mask, (x0, y0, x1, y1) in zip(masks, boxes(case), strict=True):
        mask[y0:y1, x0:x1] = True
    return masks


def lesion(chest):
    return np.abs(chest.slice(0) - replace(chest, lesion_side=0).slice(0)) > 20


def refusal(path, **columns):
    with pytest.raises(RuntimeError) as raised:
        prepare(path, **columns)
    return str(input_error_behind(raised.value))


@pytest.mark.parametrize("seed", range(4))
def test_the_paper_method_is_the_papers_recipe(seed):
    grey = apply_window(Chest.random(seed, True).slice(0, size=512), SOFT)
    np.testing.assert_array_equal(BilateralCrop(method="paper", mirror=False)(grey), paper_crops(grey))


@pytest.mark.parametrize("window", [SOFT, (350, 50), LUNG, (1800, 400)])
@pytest.mark.parametrize("angle", [0.4, 0.8, 1.35])
def test_the_mass_is_in_the_box_at_any_window_even_far_to_the_side(window, angle, tmp_path):
    chest = replace(CHEST, breast_angle=angle, lesion_shift=0)
    inside = covered(prepare(picture(tmp_path, apply_window(chest.slice(0), window))), SLICE.shape)
    assert inside[1][lesion(chest)].mean() > 0.97
    assert inside.any(axis=0).mean() < 0.4
    assert not inside[:, 190:].any()  # back and table


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("mirrored", [False, True])
def test_the_header_orients_the_slice_and_names_the_sides(turns, mirrored, tmp_path):
    def stored(array):
        return np.rot90(array[:, ::-1] if mirrored else array, turns)

    y, x = map(stored, np.indices(SLICE.shape))
    cosines = [x[0, 1] - x[0, 0], y[0, 1] - y[0, 0], 0, x[1, 0] - x[0, 0], y[1, 0] - y[0, 0], 0]
    case = prepare(save(ct_slice(stored(SLICE), ImageOrientationPatient=list(map(int, cosines))), tmp_path / "a"))
    assert [crop["side"] for crop in case["image_crops"]] == ["R", "L"]
    assert covered(case, SLICE.shape)[1][stored(lesion(CHEST))].all()
    assert (case["image"][0].float() - BilateralCrop()(SLICE)).abs().mean() < 3


@pytest.mark.parametrize("turns", range(4))
def test_a_picture_is_oriented_by_its_anatomy(turns, tmp_path):
    case = prepare(picture(tmp_path, np.rot90(apply_window(SLICE[20:220], SOFT), turns)))
    expected = np.rot90(lesion(CHEST)[20:220], turns)
    assert [crop["side"] for crop in case["image_crops"]] == ["A", "B"]
    assert covered(case, expected.shape)[1][expected].all()


def test_the_manifest_overrules_the_anatomy(tmp_path):
    case = prepare(picture(tmp_path, apply_window(SLICE, SOFT)), anterior="bottom")
    assert min(y0 for _, y0, _, _ in boxes(case)) > 100


@pytest.mark.parametrize("method", ["anatomical", "paper"])
def test_png_and_dicom_of_a_non_square_slice_give_the_same_crops(method, tmp_path):
    dicom = prepare(save(ct_slice(SLICE[20:220]), tmp_path / "a"), method)
    png = prepare(picture(tmp_path, apply_window(SLICE[20:220], SOFT)), method)
    assert boxes(dicom) == boxes(png)
    assert torch.equal(dicom["image"], png["image"])


@pytest.mark.parametrize("gap", [-4, 4])
def test_arms_at_the_sides_are_left_out(gap, tmp_path):
    plain = np.pad(apply_window(SLICE, SOFT), 50)
    flank, with_arms = np.flatnonzero(plain[185] > 20)[[0, -1]], plain.copy()
    for x in (flank[0] - 24 - gap, flank[1] + 24 + gap):
        for radius, grey in ((24, 40), (18, 135), (6, 255)):
            cv2.circle(with_arms, (int(x), 185), radius, grey, -1)
    np.testing.assert_allclose(
        boxes(prepare(picture(tmp_path, with_arms))), boxes(prepare(picture(tmp_path, plain))), atol=7
    )


def test_a_blank_picture_is_refused():
    with pytest.raises(InputError, match="no torso"):
        BilateralCrop()(np.zeros((64, 64), dtype=np.uint8))


@pytest.fixture(scope="module")
def volume():
    positions = np.arange(-250, 201, 2.5)
    return positions, np.stack([CHEST.slice(z, size=128) for z in positions])


def test_a_volume_keeps_its_breast_slices_in_any_storage_order(volume, tmp_path):
    positions, voxels = volume
    affine = nibabel.affines.from_matvec(np.diag([-3.3, -3.3, 2.5]), [0, 0, positions[0]])
    image = nibabel.Nifti1Image(voxels.T, affine)
    nibabel.save(image, tmp_path / "axial.nii")
    nibabel.save(image.as_reoriented([[2, -1], [0, -1], [1, 1]]), tmp_path / "sagittal.nii")
    axial, sagittal = prepare(tmp_path / "axial.nii"), prepare(tmp_path / "sagittal.nii")
    kept = positions[[crop["slice"] - 1 for crop in axial["image_crops"][::2]]]
    assert axial["image_searched"]
    assert 65 <= kept.max() <= 110
    assert -120 <= kept.min() <= -65
    assert set(np.diff(kept)) == {-5}
    assert (axial["image"].float() - sagittal["image"]).abs().mean() < 3


def test_chosen_slices_are_instance_numbers(volume, tmp_path):
    write_series(tmp_path, volume[1][98:103], volume[0][98:103], numbers=[50, 49, 48, 47, 46], PixelSpacing=[3.3, 3.3])
    case = prepare(tmp_path, slices=[49])
    assert not case["image_searched"]
    assert torch.equal(case["image"][0], BilateralCrop()(volume[1][99]))
    typed = LoadSlicesd("image")({"image": tmp_path, "slices": "46 48-49", "series": 1, "anterior": "Top"})
    assert sorted(one.number for one in typed["image"]) == [46, 48, 49]
    assert "no slice 3. Its slices are 46 to 50" in refusal(tmp_path, slices=[3])


def test_a_folder_of_a_few_slices_was_chosen_by_hand(volume, tmp_path):
    case = prepare(write_series(tmp_path, volume[1][98:103], range(5)))
    assert (len(case["image"]), case["image_searched"]) == (5, False)


def test_a_nifti_conversion_is_recognised_as_the_same_pixels(tmp_path):
    nibabel.save(nibabel.Nifti1Image(SLICE[::-1].T[..., None], np.diag([-1.6, 1.6, 1, 1])), tmp_path / "a.nii")
    dicom = prepare(save(ct_slice(SLICE), tmp_path / "a"))
    assert prepare(tmp_path / "a.nii")["image_digests"] == dicom["image_digests"]


def test_an_identity_affine_is_not_believed(volume, tmp_path):
    nibabel.save(nibabel.Nifti1Image(volume[1][90:110].T, np.eye(4)), tmp_path / "a.nii")
    assert "no orientation" in refusal(tmp_path / "a.nii")
    assert prepare(tmp_path / "a.nii", slices=[11])["image_crops"][0]["anterior"] == "top"


def test_other_scans_are_refused(volume, tmp_path):
    abdomen = write_series(tmp_path / "abdomen", volume[1][:50:4], volume[0][:50:4], PixelSpacing=[3.3, 3.3])
    assert "no lungs" in refusal(abdomen)
    assert "not CT" in refusal(save(ct_slice(SLICE, Modality="MR"), tmp_path / "mr"))
    assert "not axial" in refusal(save(ct_slice(SLICE, ImageOrientationPatient=[1, 0, 0, 0, 0, -1]), tmp_path / "a"))


def test_real_pictures_give_the_crops_of_their_dicom(real_data, real_dicom):
    """Prone and decubitus ones too, although only the DICOM has a header."""
    pictures = sorted((real_data / "ct/png_mediastinal_derived").glob("*.png"))
    assert len(pictures) == 20
    for path in pictures:
        assert torch.equal(
            prepare(path)["image"], prepare(real_dicom / f"single_slices_dicom/{path.stem}.dcm")["image"]
        )


def test_real_lung_window_exports_are_cropped_to_the_front_of_the_body(real_data):
    paths = sorted((real_data / "ct/jpg_lung_window_iqoth").glob("*.jpg"))
    assert len(paths) == 32
    for path in paths:
        case = prepare(path)
        assert case["image_crops"][0]["anterior"] == "top"
        assert boxes(case)[0][3] < 330
        assert all(0.2 < (crop > 150).float().mean() < 0.95 for crop in case["image"][0])


@pytest.mark.parametrize(
    ("series", "breasts", "most"),
    [
        ("acrin_flt_breast_013", [f"1-{n:03d}.dcm" for n in range(9, 32)], 36),
        ("rider_pilot_0109", [f"1-{n}.dcm" for n in range(11, 24)], 32),
    ],
)
def test_real_series_keep_every_breast_slice(real_dicom, series, breasts, most):
    """The ranges are model-labelled."""
    kept = {crop["file"] for crop in prepare(real_dicom / series)["image_crops"]}
    assert kept >= set(breasts)
    assert len(kept) <= most
