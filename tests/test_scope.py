import cv2
import numpy as np
import pytest

from monai_breast.data.images import read_image
from monai_breast.errors import InputError
from monai_breast.serving.predictor import Predictor
from monai_breast.transforms.ct_slices import Slice
from monai_breast.transforms.scope import check_chest, check_mammogram
from tests.films import clean_film, scanned
from tests.mri_files import BOX, ball, grid, mr_slices, write_dicom, write_nifti

MAMMOGRAMS = ("cem/cdd_cesm/cm_512/P1*", "cem/cdd_cesm/*/images/P2*", "cem/cdd_cesm/full_size/*", "cem/cbis*/*")
CHESTS = ("ct/png*/*.png", "ct/jpg*/**/*.jpg")


def pictures(folder, patterns):
    return [read_image(path).pixels[0] for pattern in patterns for path in sorted(folder.glob(pattern))]


def refused(check, inputs):
    def refuses(one):
        try:
            check(one)
        except InputError:
            return True
        return False

    return np.mean(list(map(refuses, inputs)))


def as_chest(pixels):
    check_chest([Slice(pixels, hounsfield=False)])


def test_real_pictures_pass_their_own_check_and_fail_the_other(real_data):
    mammograms, chests = pictures(real_data, MAMMOGRAMS), pictures(real_data, CHESTS)
    assert (refused(check_mammogram, mammograms) < 0.02, refused(as_chest, chests)) == (True, 0)
    assert (refused(check_mammogram, chests), refused(as_chest, mammograms[::8])) == (1, 1)


def test_scanned_films_pass():
    random = np.random.default_rng(1)
    assert refused(check_mammogram, [scanned(random, *clean_film(random))[0] for _ in range(10)]) == 0


def head():
    picture = cv2.ellipse(np.zeros((256, 256), np.uint8), (128, 128), (80, 100), 0, 0, 360, 255, -1)
    cv2.ellipse(picture, (128, 128), (72, 92), 0, 0, 360, 120, -1)
    return cv2.circle(picture, (128, 45), 8, 0, -1)


@pytest.mark.parametrize(("fixture", "other"), [("model", "cem_manifest"), ("cem_model", "manifest")])
def test_a_model_gives_no_score_to_a_picture_of_something_else(fixture, other, request, tmp_path):
    predictor, random = Predictor(request.getfixturevalue(fixture)), np.random.default_rng(0)
    drawn = {"head": head(), "noise": random.integers(256, size=(256, 256)), "ramp": np.indices((256, 256))[1]}
    for name, pixels in (drawn | {"blank": np.full((256, 256), 90)}).items():
        cv2.imwrite(str(tmp_path / f"{name}.png"), pixels.astype(np.uint8))
    for path in (*tmp_path.iterdir(), min(request.getfixturevalue(other).parent.glob("*.png"))):
        one = predictor({"image": str(path)})
        assert (path.name, one.status, one.probability, one.score) == (path.name, "cannot assess", None, None)
        assert "does not look like" in one.reason or "is blank" in one.reason


def test_an_mri_model_gives_no_score_to_ct_or_to_another_body_part(cbm_model, tmp_path):
    (affine, positions), predictor = grid(), Predictor(cbm_model)
    body, noise = ball(positions, 15), np.random.default_rng(0).normal(0, 900, positions.shape[:3])

    def dicom(name, **tags):
        return write_dicom(tmp_path / name, mr_slices(100 + 200 * body, affine, **tags))

    scans = {
        write_nifti(tmp_path / "ct.nii", 1050 * body - 1000, affine): "as CT does",
        dicom("brain", BodyPartExamined="BRAIN"): "says BRAIN",
        dicom("leg", BodyPartExamined="LEG"): "says LEG",
        dicom("untagged", StudyDescription="MRI brain w contrast"): "says BRAIN",
        write_nifti(tmp_path / "blank.nii", 0 * body + 100, affine): "blank",
        write_nifti(tmp_path / "noise.nii", np.abs(noise), affine): "only noise",
        write_nifti(tmp_path / "air.nii", 900 * (1 - body) + 4, affine): "in air",
        dicom("mislabelled", BodyPartExamined="ABDOMEN", StudyDescription="MRT Mamma"): "",
        write_nifti(tmp_path / "signed.nii", 3000 * body + noise, affine): "",
    }
    for scan, reason in scans.items():
        one = predictor({"ce": str(scan), "box": BOX}, explain=False)
        assert (one.probability is None, reason in one.reason) == (bool(reason), True), one.reason
    assert "its t2 does not" in predictor({"ce": tmp_path / "signed.nii", "t2": tmp_path / "ct.nii", "box": BOX}).reason
    assert predictor({"ce": tmp_path / "signed.nii", "box": np.nan}).reason == "it has no box."
