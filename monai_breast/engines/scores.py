"""What an evaluator collects."""

from collections import defaultdict
from typing import Any

import numpy as np
import torch
from ignite.metrics import Metric
from sklearn.metrics import log_loss, roc_auc_score

from monai_breast.errors import InputError


class CaseScores(Metric):
    """Gathers each case's `label` and every output named `probability*`, in dataset order, as `by_case`.

    Its value is the AUROC. It also reports the class-balanced log loss, as the metric `loss`.
    """

    required_output_keys = None
    by_case: dict[str, np.ndarray]

    def reset(self) -> None:
        self._batches: dict[str, list[torch.Tensor]] = defaultdict(list)

    def iteration_completed(self, engine: Any) -> None:
        self.update(engine.state.output)

    def update(self, output: Any) -> None:
        self._batches["label"].append(output["label"]["label"])
        for key, values in output["pred"].items():
            if key.startswith("probability"):
                self._batches[key].append(values)

    def compute(self) -> float:
        self.by_case = {key: torch.cat(batches).cpu().numpy() for key, batches in self._batches.items()}
        label, probability = self.by_case["label"], self.by_case["probability"]
        if not np.isfinite(probability).all():
            raise InputError("Training diverged: the network's output is not a number. Lower --learning_rate.")
        return float(roc_auc_score(label, probability)) if len(set(label)) == 2 else np.nan

    def completed(self, engine: Any, name: str) -> None:
        super().completed(engine, name)
        engine.state.metrics["loss"] = self.mean_loss()

    def mean_loss(self) -> float:
        label, probability = self.by_case["label"], self.by_case["probability"]
        balance = 1 / np.bincount(label)[label]
        return float(log_loss(label, probability, sample_weight=balance, labels=[0, 1]))


class AllOutputs(CaseScores):
    """Keeps every output and target, which the later stages are fitted on. Its `loss` is the training loss."""

    def __init__(self, loss: Any) -> None:
        super().__init__()
        self.loss = loss

    def update(self, output: Any) -> None:
        for key, values in (output["label"] | output["pred"]).items():
            self._batches[key].append(values)

    def mean_loss(self) -> float:
        tensors = {key: torch.cat(batches) for key, batches in self._batches.items()}
        return float(self.loss(tensors, tensors))
