"""The MRI model's later stages: its usable inputs, its two baselines, and a bottleneck for any subset of inputs."""

from collections.abc import Callable, Mapping

import torch
from sklearn.linear_model import LogisticRegression

from monai_breast.networks.bottleneck import KINETIC_CONCEPTS
from monai_breast.networks.cbm import ConceptModel, input_subsets
from monai_breast.study.bottleneck_stages import BottleneckStages, Scored, as_array, calibration_line


class ConceptStages(BottleneckStages):
    network: ConceptModel

    @torch.no_grad()
    def fit(self, score: Callable[[str], Scored]) -> None:
        network = self.network.eval()
        train, validation = self._tensors(score("train")), self._tensors(score("validation"))
        network.seen &= train["present"].sum(dim=0) >= min(self.min_examples, len(train["label"]))
        if (validation["present"] & ~network.seen).any():
            validation = self._tensors(score("validation"))
        by_size = LogisticRegression(C=100).fit(as_array(train["log_size"][:, None]), as_array(train["label"]))
        network.lines[0] = calibration_line(validation, validation["logits"])
        network.lines[1] = torch.tensor([by_size.coef_.item(), by_size.intercept_.item()])
        network.staged.fill_(True)
        self.learned = {"inputs": [name for name, seen in zip(network.inputs, network.seen, strict=True) if seen]}
        if network.readout == "concepts":
            self._fit_bottleneck(train, validation)

    def _variants(self, train: Mapping[str, torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        masks, weights = input_subsets(train["present"] & self.network.seen)
        return self.network.fusion(train["tokens"], masks), weights, torch.where(masks[..., -1:], train["states"], -1)

    def _measured(self, concept: str) -> bool:
        return concept in KINETIC_CONCEPTS and "tic" in self.learned["inputs"]
