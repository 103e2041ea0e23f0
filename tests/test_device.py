"""The GPU path. A `meta` tensor has no values, so a step that waited for its device would fail on one."""

import pytest
import torch

from monai_breast.data.manifest import read_manifest
from monai_breast.serving.predictor import Predictor
from monai_breast.study.arms import first_arm
from tests.studies import SMALL, small


def training_step(bundle, manifest, folder, device):
    """The bundle's own batch, augmentation, network and loss, ready to be called."""
    settings = SMALL | {"image_size": 64, "manifest": str(manifest), "output_dir": str(folder)}
    settings |= {"register": False} if bundle == "cbm" else {}
    part = first_arm(bundle, [], settings).parser().get_parsed_content
    batch, prepare = next(iter(part("train::dataloader"))), part("train::trainer::prepare_batch")
    loss, network = part("loss").to(device), part("network_def").to(device).train()

    def step():
        images, target, *extra = prepare(batch, device)
        total = loss(network(images, **(extra[-1] if extra else {})), target)
        total.backward()
        return total

    return step


@pytest.mark.parametrize("bundle", ["baa_mil", "cem", "cbm"])
def test_a_training_step_reads_nothing_back_from_its_device(request, bundle, tmp_path, monkeypatch):
    autocast = torch.autocast
    monkeypatch.setattr(torch, "autocast", lambda _, **options: autocast("cpu", **options))  # it knows no meta device
    manifest = request.getfixturevalue("manifest" if bundle == "baa_mil" else f"{bundle}_manifest")
    assert training_step(bundle, manifest, tmp_path, torch.device("meta"))().is_meta


@pytest.mark.cuda
@pytest.mark.parametrize("bundle", ["baa_mil", "cem", "cbm"])
def test_on_cuda_a_step_never_waits_and_a_model_gives_the_cpus_answer(request, bundle, tmp_path):
    manifest, _, model = small(request, bundle)
    step = training_step(bundle, manifest, tmp_path, torch.device("cuda"))
    step()
    torch.cuda.set_sync_debug_mode("error")
    try:
        step()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    case = read_manifest(manifest, bundle).cases[0]
    cpu, cuda = (Predictor(model, device)(case) for device in ("cpu", "cuda"))
    assert [cuda.probability, cuda.score] == pytest.approx([cpu.probability, cpu.score], abs=1e-5) and cuda.picture
