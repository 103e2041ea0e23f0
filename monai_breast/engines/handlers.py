"""Ignite handlers for the trainer."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events
from monai.transforms import Randomizable
from torch import nn

from monai_breast.engines.tensor_files import save_tensors
from monai_breast.errors import InputError


class SeedEachEpoch:
    """Make an epoch's shuffle, augmentation and dropout depend on the seed and its number alone.

    A resumed run then equals an unbroken one, with no generator state to save.
    """

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.EPOCH_STARTED, self)

    def __call__(self, engine: Any) -> None:
        seed = int(np.random.SeedSequence([self.seed, engine.state.epoch]).generate_state(1)[0])
        torch.manual_seed(seed)
        if isinstance(transform := getattr(engine.data_loader.dataset, "transform", None), Randomizable):
            transform.set_random_state(seed)
        engine.set_data(engine.data_loader)  # Ignite may have started the shuffle already


class StagedUnfreezing:
    """Freeze a module, then after some epochs free the parameters whose names start with one of `parts`, or all."""

    def __init__(self, module: nn.Module, frozen_epochs: int, parts: Sequence[str] = ("",)) -> None:
        self.module, self.frozen_epochs, self.parts = module, frozen_epochs, tuple(parts)
        names = [name for name, _ in module.named_parameters()]
        if missing := [part for part in parts if not any(name.startswith(part) for name in names)]:
            raise InputError(f"The encoder has no parts {missing} to unfreeze.")

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.EPOCH_STARTED, self)

    def __call__(self, engine: Engine) -> None:
        for name, parameter in self.module.named_parameters():
            parameter.requires_grad_(engine.state.epoch > self.frozen_epochs and name.startswith(self.parts))


class KeepBest:
    """Keep the weights with the best validation AUROC, and stop once it no longer improves.

    Args:
        network: Whose weights to keep.
        evaluator: Has run by the time this is called, and reports `auroc` and `loss`.
        patience: Epochs without improvement after which to stop.
        grace_epochs: Patience counts from this epoch at the earliest.
        break_ties: Whether a lower loss improves on an equal AUROC, which a small validation set reaches early.
        by: `auroc`; `loss`, for a network that also learns what the AUROC does not measure; or `last`, for a schedule
            that must run to its end.
    """

    def __init__(
        self,
        network: nn.Module,
        evaluator: Engine,
        patience: int,
        grace_epochs: int = 0,
        break_ties: bool = True,
        by: str = "auroc",
    ) -> None:
        self.network, self.evaluator, self.by = network, evaluator, by
        self.patience, self.grace_epochs, self.break_ties = patience, grace_epochs, break_ties
        self.history: list[dict[str, float]] = []
        self.weights: dict[str, torch.Tensor] = {}
        self._losses: list[torch.Tensor] = []

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._note_loss)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self)

    def _note_loss(self, engine: Any) -> None:
        self._losses.append(engine.state.output["loss"].detach())

    def __call__(self, engine: Engine) -> None:
        if self.evaluator.state.epoch != engine.state.epoch:
            raise InputError("Validation must run in every epoch, before KeepBest in the list of handlers.")
        scores = {f"validation_{name}": self.evaluator.state.metrics[name] for name in ("auroc", "loss")}
        self.history.append({"train_loss": torch.stack(self._losses).mean().item(), **scores})
        self._losses.clear()
        engine.state.metrics.update(self.history[-1])
        if self.best_epoch == len(self.history):
            self.weights = {name: tensor.to("cpu", copy=True) for name, tensor in self.network.state_dict().items()}
        if self.exhausted:
            engine.terminate()

    @property
    def best_epoch(self) -> int:
        """Counted from 1; the first of equals."""
        if self.by == "last":
            return len(self.history)
        scores = [(round(e["validation_auroc"], 9), -e["validation_loss"] * self.break_ties) for e in self.history]
        if self.by == "loss":
            scores = [(0, -epoch["validation_loss"]) for epoch in self.history]
        return scores.index(max(scores)) + 1

    @property
    def exhausted(self) -> bool:
        return bool(self.history) and len(self.history) - max(self.best_epoch, self.grace_epochs) >= self.patience

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history, "weights": self.weights}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.history, self.weights = state["history"], state["weights"]


class ResumePoint:
    """Save the `state_dict` of the trainer and each part after every epoch. Attach it after all that changes them."""

    def __init__(self, path: Path, parts: Mapping[str, Any]) -> None:
        self.path, self.parts = path, dict(parts)

    def attach(self, engine: Engine) -> None:
        self.parts["trainer"] = engine
        engine.add_event_handler(Events.EPOCH_COMPLETED, self.save)

    def save(self) -> None:
        save_tensors(self.path, {name: part.state_dict() for name, part in self.parts.items()})

    def restore(self) -> None:
        if self.path.is_file():
            for name, state in torch.load(self.path, map_location="cpu", weights_only=True).items():
                self.parts[name].load_state_dict(state)


def parameter_groups(network: nn.Module, rates: Mapping[str, float]) -> list[dict[str, Any]]:
    """Optimiser groups: one for each submodule named in `rates`, and the rest at the optimiser's own rate."""
    groups: list[dict[str, Any]] = [
        {"params": list(network.get_submodule(name).parameters()), "lr": rate} for name, rate in rates.items()
    ]
    taken = {parameter for group in groups for parameter in group["params"]}
    return [{"params": [parameter for parameter in network.parameters() if parameter not in taken]}, *groups]
