import copy

import pytest
import torch
from monai.utils import set_determinism
from torchvision.transforms import functional as vision

from monai_breast.engines.bags import SingleCrops
from monai_breast.engines.hardware import place
from monai_breast.engines.inferer import MixedPrecisionInferer
from monai_breast.networks.baa_mil import BAAMIL
from monai_breast.networks.encoders import CompactEncoder
from monai_breast.networks.losses import BagLoss, class_weights
from monai_breast.reports.saliency import bilateral_grad_cam
from monai_breast.transforms.augmentation import RandPairedAugment
from tests.benchmarks import baa_mil_fold_plain as plain

MASK = torch.tensor([[True, True, True], [True, False, False]])
TARGET = {"label": torch.tensor([1, 0]), "searched": torch.tensor([False, False])}


@pytest.fixture(autouse=True)
def seeded():
    set_determinism(0)


@pytest.fixture
def bags():
    return torch.rand(2, 3, 2, 32, 32) * torch.rand(2, 3, 2, 1, 1)


def network(**options):
    return place(BAAMIL(CompactEncoder(), **options), torch.device("cpu"))


@pytest.mark.parametrize("training", [False, True])
def test_outputs_loss_and_gradients_equal_a_plain_table_1(bags, training):
    ours, theirs = BAAMIL(CompactEncoder(paired_dropout=False)), plain.Network()
    theirs.load_state_dict(dict(zip(theirs.state_dict(), ours.state_dict().values(), strict=True)))
    mask, weight = torch.ones_like(MASK) if training else MASK, [0.7, 1.6]
    torch.manual_seed(1)
    output = ours.train(training)(bags, mask)
    torch.manual_seed(1)
    *logits, probability = theirs.train(training)(plain.normalise(bags[:, :, :, None].repeat(1, 1, 1, 3, 1, 1)), mask)
    losses = BagLoss(weight)(output, TARGET), plain.loss_of(*logits, mask, TARGET["label"], torch.tensor(weight))
    torch.testing.assert_close(output["probability"], probability)
    torch.testing.assert_close(*losses)
    sum(losses).backward()
    for first, second in zip(ours.parameters(), theirs.parameters(), strict=True):
        torch.testing.assert_close(first.grad, second.grad, atol=1e-4, rtol=1e-3)
    for first, second in zip(ours.state_dict().values(), theirs.state_dict().values(), strict=True):
        torch.testing.assert_close(first, second)


@pytest.mark.parametrize(
    "options", [{}, {"pooling": "mean"}, {"fusion": "mean"}, {"fusion": "none"}, {"readout": "case_head"}]
)
def test_swapping_sides_changes_nothing(bags, options):
    model = network(**options).eval()
    torch.testing.assert_close(model(bags, MASK)["probability"], model(bags.flip(2), MASK)["probability"])


def test_the_single_variant_sees_only_the_first_side(bags):
    model, changed = network(fusion="single").eval(), torch.stack([bags[:, :, 0], 1 - bags[:, :, 1]], dim=2)
    assert torch.equal(model(bags)["probability"], model(changed)["probability"])
    assert not torch.equal(model(bags)["probability"], model(changed.flip(2))["probability"])


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("fusion", ["asymmetry", "mean", "single", "none"])
def test_padding_changes_no_output_loss_or_statistic(bags, fusion, training):
    first = network(fusion=fusion).train(training)
    second, seen = copy.deepcopy(first), []
    padded = (
        torch.cat([bags, torch.full_like(bags, torch.nan)], dim=1),
        torch.cat([MASK, ~torch.ones_like(MASK)], dim=1),
    )
    for model, inputs in ((first, (bags, MASK)), (second, padded)):
        torch.manual_seed(1)
        output = model(*inputs)
        seen.append((output["probability"], BagLoss()(output, TARGET), model.state_dict()))
    torch.testing.assert_close(*seen)


def test_paired_dropout_gives_equal_sides_equal_features(bags):
    twins = bags[0, :, :1].repeat(1, 2, 1, 1)
    torch.testing.assert_close(*CompactEncoder()(twins).unbind(1))
    assert not torch.allclose(*CompactEncoder(paired_dropout=False)(twins).unbind(1))


@pytest.mark.parametrize(("searched", "labelled"), [(False, [12, 0]), (True, [0, 1])])
def test_no_slice_of_a_volume_takes_its_label(searched, labelled):
    output = network()(torch.rand(1, 12, 2, 32, 32))
    loss = BagLoss()(output, {"label": torch.tensor([1]), "searched": torch.tensor([searched])})
    gradients = torch.autograd.grad(loss, [output["slice_logits"], output["summary_logits"]])
    assert [gradient[..., 1].count_nonzero() for gradient in gradients] == labelled


def test_training_keeps_a_volumes_asymmetric_slice_and_bounds_every_bag():
    volumes = torch.rand(2, 20, 1, 32, 32).repeat(1, 1, 2, 1, 1)
    volumes[0, 17, 0, 8:16, 8:16] = 1
    kept = network()(volumes, searched=torch.tensor([True, False]))["mask"]
    assert kept.sum(dim=1).tolist() == [8, 8]
    assert kept[0, 17]


def test_class_weights():
    assert class_weights([{"label": 0}] * 40 + [{"label": 1}] * 49) == pytest.approx([89 / 80, 89 / 98])


def test_flip_averaging(bags):
    model, inferer = network().eval(), MixedPrecisionInferer(flip_average=True)
    expected = (model(bags)["probability"] + model(bags.flip(-1))["probability"]) / 2
    torch.testing.assert_close(inferer(bags, model)["probability"], expected)


def test_mixed_precision_stays_close_and_returns_full_precision(bags):
    model = network().eval()
    mixed = MixedPrecisionInferer(bfloat16=True)(bags, model)["probability"]
    torch.testing.assert_close(mixed, model(bags)["probability"], atol=0.01, rtol=0)


def test_augmentation_is_shared_by_sides_and_drawn_for_each_slice():
    result = RandPairedAugment()(torch.rand(1, 1, 32, 32).repeat(8, 2, 1, 1))
    assert torch.equal(result[:, 0], result[:, 1])
    assert len({float(pair.sum()) for pair in result}) == 8


def test_augmentation_agrees_with_torchvision():
    pairs = torch.rand(3, 2, 32, 32)
    ours = RandPairedAugment(1, 0, 0, brightness=(1.2, 1.2), contrast=(0.8, 0.8))(pairs)
    theirs = vision.adjust_contrast(vision.adjust_brightness(vision.hflip(pairs[:, :, None]), 1.2), 0.8)
    torch.testing.assert_close(ours, theirs[:, :, 0], atol=1e-4, rtol=0)


def test_rotation_and_zoom_keep_to_their_ranges():
    ramp = torch.linspace(0, 1, 33).expand(500, 1, 33, 33)
    moved = RandPairedAugment(flip_prob=0, brightness=(1, 1), contrast=(1, 1))(ramp)[:, 0]
    across, down = 32 * (moved[:, 16, 17] - moved[:, 16, 16]), 32 * (moved[:, 17, 16] - moved[:, 16, 16])
    degrees, scale = torch.atan2(down, across).rad2deg(), torch.hypot(across, down)
    assert [degrees.min(), degrees.max()] == pytest.approx([-12, 12], abs=0.3)
    assert [scale.min(), scale.median(), scale.max()] == pytest.approx([0.85, 1, 1], abs=0.02)


def test_the_baseline_trains_on_single_crops():
    class Bags(list):
        transform = None

    bag = torch.arange(6).view(3, 2, 1, 1)
    crops = SingleCrops(Bags([{"image": bag, "image_searched": False}, {"image": bag, "image_searched": True}]))
    assert [crops[i]["image"].flatten().tolist() for i in range(len(crops))] == [
        [0],
        [1],
        [2],
        [3],
        [4],
        [5],
        [*range(6)],
    ]


class Brightness(torch.nn.Module):
    features = 1

    def forward(self, grey):
        return torch.nn.functional.avg_pool2d(grey, 4)[:, :, None]


def test_grad_cam_of_mirrored_crops_leaves_out_what_both_sides_share():
    model, bag = BAAMIL(Brightness(), descriptor_size=2), torch.zeros(1, 2, 32, 32)
    model.descriptor = torch.nn.Identity()
    model.slice_head.weight.data = torch.tensor([[0.0, -5.0], [0.0, 5.0]])
    bag[0, :, 24:, :8], bag[0, 1, 8:12, 20:24] = 1, 0.5
    plain_maps, maps = (bilateral_grad_cam(model, bag, mirrored)["maps"] for mirrored in (False, True))
    assert plain_maps[1, 24:, :8].max() == maps[1, 8:12, 20:24].max() == 1
    assert not maps[:, 24:, :8].any()


def test_grad_cam_points_at_what_the_network_responds_to():
    model, bag = BAAMIL(Brightness(), fusion="none"), torch.zeros(3, 2, 32, 32)
    model.slice_head.weight.data = torch.tensor([[-5.0], [5.0]])
    bag[2, 1, 8:12, 20:24] = 1
    found = bilateral_grad_cam(model, bag)
    assert found["top"] == 2
    assert found["maps"][1, 8:12, 20:24].max() == 1
    assert not found["maps"][0].any()


@pytest.mark.cuda
def test_cuda_gives_the_cpus_probability(bags):
    model = network().eval()
    expected = model(bags, MASK)["probability"]
    found = MixedPrecisionInferer(bfloat16=True)(bags.cuda(), place(model, torch.device("cuda")), MASK.cuda())
    torch.testing.assert_close(found["probability"].cpu(), expected, atol=0.01, rtol=0)
