from types import SimpleNamespace

import pytest
import torch
from ignite.engine import Engine, Events
from monai.transforms import Compose, ScaleIntensityd

from monai_breast.engines.cache import CachedCases
from monai_breast.engines.handlers import KeepBest, StagedUnfreezing, parameter_groups
from monai_breast.networks.baa_mil import BAAMIL
from monai_breast.networks.encoders import PretrainedEncoder
from tests.studies import CONFIGS, load


@pytest.mark.parametrize(
    ("options", "kept", "ran"),
    [({"break_ties": False}, 2, 4), ({"break_ties": True}, 3, 5), ({"break_ties": False, "grace_epochs": 4}, 2, 6)],
)
def test_the_best_epoch_is_kept_and_patience_stops_training(options, kept, ran):
    scores = [(0.6, 0.9), (0.8, 0.7), (0.8, 0.5), *[(0.7, 0.1)] * 7]
    network, evaluator = torch.nn.Linear(1, 1), SimpleNamespace(state=None)
    trainer = Engine(lambda *_: {"loss": torch.zeros(())})

    @trainer.on(Events.EPOCH_COMPLETED)
    def validate():
        epoch = trainer.state.epoch
        network.bias.data.fill_(epoch)
        evaluator.state = SimpleNamespace(
            epoch=epoch, metrics=dict(zip(("auroc", "loss"), scores[epoch - 1], strict=True))
        )

    best = KeepBest(network, evaluator, patience=2, **options)
    best.attach(trainer)
    trainer.run([0], max_epochs=10)
    assert (best.best_epoch, best.weights["bias"], trainer.state.epoch) == (kept, kept, ran)


def test_efficientnet_trains_its_last_two_blocks_after_the_frozen_epochs():
    network = BAAMIL(PretrainedEncoder(pretrained=False))
    optimizer = torch.optim.AdamW(parameter_groups(network, {"encoder": 1e-4}), lr=1e-3)
    parts = load(CONFIGS / "train.json")["train"]["handlers"][1]["parts"]
    moved = []

    def step(*_):
        before = {name: tensor.clone() for name, tensor in network.encoder.body.state_dict().items()}
        optimizer.zero_grad()
        network.train()(torch.rand(2, 1, 2, 32, 32))["probability"].sum().backward()
        optimizer.step()
        moved.append({name for name, now in network.encoder.body.state_dict().items() if not now.equal(before[name])})

    trainer = Engine(step)
    StagedUnfreezing(network.encoder, 1, parts).attach(trainer)
    trainer.run([0], max_epochs=2)
    assert [group["lr"] for group in optimizer.param_groups] == [1e-3, 1e-4]
    assert not moved[0]
    assert {name.split(".")[0] for name in moved[1]} == {"blocks", "conv_head", "bn2"}
    assert not any("running" in name or (name.startswith("blocks") and name[7] != "6") for name in moved[1])


def test_a_changed_transform_is_never_served_from_the_cache(tmp_path):
    for top in (1.0, 2.0, 1.0):
        dataset = CachedCases([{"image": torch.arange(3.0)}], Compose([ScaleIntensityd("image", maxv=top)]), tmp_path)
        assert dataset[0]["image"].max() == top
    assert len(list(tmp_path.iterdir())) == 2
