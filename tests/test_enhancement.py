import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from monai.data import MetaTensor
from monai.transforms import Compose, EnsureChannelFirstd, LoadImaged, MaskIntensityd
from skimage import exposure, filters, restoration

from monai_breast.phantoms.mammograms import draw_anatomy, draw_recombined
from monai_breast.transforms.augmentation import RandBatchAffine
from monai_breast.transforms.breast_mask import BreastMask, BreastMaskd
from monai_breast.transforms.enhancement import (
    Clahe,
    Clahed,
    LocalContrast,
    LocalContrastd,
    PercentileWindow,
    PercentileWindowd,
    WaveletDenoise,
    WaveletDenoised,
)
from monai_breast.transforms.histogram import MatchHistogram, MatchHistogramd, fit_reference
from tests.films import dice


def phantom(seed):
    random = np.random.default_rng(seed)
    anatomy = draw_anatomy(random, "MLO")
    return draw_recombined(random, anatomy, "malignant")[0][None], anatomy


IMAGE, ANATOMY = phantom(0)
UNIT = IMAGE / np.float32(255)
REFERENCE = fit_reference([{"image": phantom(1)[0]}])


@given(st.integers(0, 1000), st.sampled_from([np.uint8, np.int16, np.float32]), st.floats(0, 30), st.floats(70, 100))
def test_the_window_equals_scikit_image(seed, dtype, lower, upper):
    pixels = np.random.default_rng(seed).integers(0, 256, (1, 9, 13)).astype(dtype)
    expected = exposure.rescale_intensity(pixels.astype(float), tuple(np.percentile(pixels, [lower, upper])), (0, 1))
    np.testing.assert_allclose(PercentileWindow(lower, upper)(pixels), expected, atol=1e-5)


def test_local_contrast_equals_unsharp_masking():
    np.testing.assert_allclose(LocalContrast(3, 1.5)(IMAGE)[0], filters.unsharp_mask(IMAGE[0], 3, 1.5), atol=1e-4)


def test_clahe_equals_opencv():
    np.testing.assert_allclose(Clahe(3, 4)(UNIT)[0] * 255, cv2.createCLAHE(3, (4, 4)).apply(IMAGE[0]), atol=1e-3)


def test_denoising_equals_the_papers_call():
    options = {"wavelet": "db1", "wavelet_levels": 2, "mode": "soft", "method": "BayesShrink", "rescale_sigma": True}
    np.testing.assert_allclose(WaveletDenoise()(IMAGE)[0], restoration.denoise_wavelet(IMAGE[0], **options), atol=1e-4)


def test_matching_equals_scikit_image_on_the_foreground_and_leaves_the_rest():
    (other, anatomy), inside = phantom(1), ANATOMY.tissue[None]
    reference = fit_reference([{"image": other, "inside": anatomy.tissue[None]}], foreground_key="inside")
    fogged = np.where(inside, IMAGE, 9).astype(np.uint8)
    matched = MatchHistogram(reference)(fogged, inside) * 255
    expected = exposure.match_histograms(IMAGE[inside], other[anatomy.tissue[None]])
    np.testing.assert_allclose(matched[inside], expected, atol=1e-3)
    np.testing.assert_allclose(matched[~inside], 9, atol=1e-3)
    assert (np.diff(matched[inside][np.argsort(IMAGE[inside])]) >= 0).all()


def test_matching_finds_a_foreground_on_a_grey_background():
    fogged = np.where(ANATOMY.tissue, IMAGE + 20.0, 20).clip(0, 255).astype(np.uint8)
    assert np.isclose(MatchHistogram(REFERENCE)(fogged)[0][~ANATOMY.tissue] * 255, 20).mean() > 0.95


STEPS = [PercentileWindow(), MatchHistogram(REFERENCE), LocalContrast(), Clahe(), WaveletDenoise()]


@pytest.mark.parametrize("step", [*STEPS, BreastMask()], ids=lambda step: type(step).__name__)
def test_the_container_and_its_metadata_are_kept_and_the_input_is_not_changed(step):
    given = MetaTensor(UNIT.copy(), affine=torch.diag(torch.tensor([2.0, 3, 1, 1])))
    result = step(given)
    assert torch.equal(result.affine, given.affine)
    assert type(step(torch.tensor(UNIT))) is torch.Tensor
    np.testing.assert_array_equal(result.numpy(), step(UNIT))
    np.testing.assert_array_equal(given.numpy(), UNIT)
    with pytest.raises(ValueError, match="EnsureChannelFirst"):
        step(UNIT[0])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("step", STEPS, ids=lambda step: type(step).__name__)
def test_a_blank_picture_stays_finite(step):
    assert np.isfinite(step(np.zeros((1, 64, 64), np.float32))).all()


def test_unscaled_floats_are_refused():
    with pytest.raises(ValueError, match="PercentileWindow first"):
        Clahe()(IMAGE.astype(np.float32))


def test_the_wrappers_work_in_a_stock_monai_pipeline(tmp_path):
    cv2.imwrite(str(tmp_path / "one.png"), IMAGE[0])
    loading = [LoadImaged("x", reverse_indexing=False), EnsureChannelFirstd("x"), BreastMaskd("x")]
    steps = [PercentileWindowd("x"), MatchHistogramd("x", REFERENCE), LocalContrastd("x"), Clahed("x")]
    case = Compose([*loading, *steps, WaveletDenoised("x"), MaskIntensityd("x", mask_key="x_mask")])(
        {"x": tmp_path / "one.png"}
    )
    assert dice(case["x_mask"][0].numpy(), ANATOMY.breast) > 0.95
    np.testing.assert_allclose(case["x"], Compose(STEPS)(IMAGE.astype(np.float32)) * case["x_mask"].numpy(), atol=1e-5)


def test_each_image_gets_its_own_flip_and_shift():
    torch.manual_seed(0)
    batch = torch.zeros(200, 1, 100, 100)
    batch[..., 49:51, 19:21] = 1
    moved = RandBatchAffine(degrees=0, scale=(1, 1), shear=0)(batch)[:, 0]
    x, y = ((moved.sum(dim=axis) * torch.arange(100)).sum(dim=1) / 4 - 49.5 for axis in (1, 2))
    assert 0.35 < (x > 0).float().mean() < 0.65
    assert 4.5 < (x.abs() - 30).abs().max() < 5.01
    assert 4.5 < y.abs().max() < 5.01
