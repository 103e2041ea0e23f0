import cv2
import numpy as np
import pytest

from monai_breast.data.images import read_image
from monai_breast.errors import InputError
from monai_breast.phantoms.mammograms import draw_anatomy, draw_recombined
from monai_breast.transforms.breast_mask import find_breast
from tests.films import clean_film, dice, scanned


def recombined(seed, view="MLO"):
    random = np.random.default_rng(seed)
    anatomy = draw_anatomy(random, view)
    return draw_recombined(random, anatomy, "normal")[0], anatomy


def test_blemished_films_are_outlined_without_their_muscle():
    films = (scanned(random, *clean_film(random)) for random in map(np.random.default_rng, range(5000, 5030)))
    assert np.mean([dice(find_breast(film).mask, truth) for film, truth in films]) > 0.97


@pytest.mark.parametrize("seed", range(4))
def test_a_mirror_image_padding_and_another_range_change_nothing(seed):
    pixels, anatomy = recombined(seed)
    found, mirrored = find_breast(pixels), find_breast(pixels[:, ::-1] * 16.0 + 100)
    assert (found.chest_wall, mirrored.chest_wall, found.doubts) == ("left", "right", [])
    assert dice(found.mask, anatomy.breast) > 0.97
    assert dice(found.mask, mirrored.mask[:, ::-1]) > 0.99
    assert dice(found.mask, find_breast(np.pad(pixels, ((0, 0), (100, 20)))).mask[:, 100:-20]) > 0.98


def test_the_abdominal_fold_is_left_out():
    folds = [(pixels, one) for pixels, one in map(recombined, range(12)) if one.abdomen.mean() > 0.015]
    assert len(folds) >= 3
    assert all(find_breast(pixels).mask[anatomy.abdomen].mean() < 0.2 for pixels, anatomy in folds)


def test_muscle_is_removed_only_where_its_edge_shows_and_never_on_a_cc_view():
    pixels, anatomy = recombined(0)
    featureless = anatomy.tissue * np.random.default_rng(0).normal(70, 4, pixels.shape)
    assert find_breast(pixels, "MLO").mask[anatomy.muscle].mean() < 0.1
    assert find_breast(pixels, "CC").mask[anatomy.muscle].mean() > 0.98
    assert find_breast(featureless, "MLO").mask[anatomy.muscle].mean() > 0.98


@pytest.mark.parametrize("spoil", [np.invert, np.transpose, lambda pixels: pixels[150:250, 5:105]])
def test_a_negative_a_turned_picture_and_a_patch_are_doubtful(spoil):
    assert find_breast(spoil(recombined(1, "CC")[0])).doubts


def test_a_picture_without_a_breast_is_refused():
    with pytest.raises(InputError, match="no breast"):
        find_breast(cv2.putText(np.zeros((400, 300), np.uint8), "LCC", (50, 90), 0, 1.5, 255, 3))


def test_real_lesions_survive(real_data):
    kept = []
    for path in (real_data / "cem/cdd_cesm/malignant_padded_512/images").iterdir():
        found = find_breast(read_image(path).pixels[0], "MLO" if "MLO" in path.name else "CC")
        assert found.chest_wall == ("left" if "_L_" in path.name else "right")
        kept.append(found.mask[read_image(path.parents[1] / "lesion_masks" / path.name).pixels[0] > 127].mean())
    assert len(kept) > 200
    assert np.mean(np.array(kept) >= 0.9) >= 0.95


@pytest.mark.parametrize(("side", "marker"), [("LEFT", (0.18, 0.83)), ("RIGHT", (0.1, 0.13))])
def test_real_films_lose_their_marker_and_muscle_but_not_their_dim_rim(side, marker, real_data):
    """The points, as shares of height and width, are model-labelled."""
    image = read_image(real_data / f"cem/cbis_ddsm_dicom_quarter/Mass-Test_P_00173_{side}_MLO.dcm")
    found = find_breast(image.pixels[0], image.view)
    muscle, rim = ((0.1, 0.1), (0.4, 0.43)) if side == "LEFT" else ((0.1, 0.9), (0.45, 0.52))
    inside = [found.mask[tuple((np.array(point) * found.mask.shape).astype(int))] for point in (marker, muscle, rim)]
    assert (image.view, found.doubts, inside) == ("MLO", [], [False, False, True])
