"""A concept bottleneck's heads, classifier and calibration, fitted on a trained network's cached features."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from sklearn.linear_model import LogisticRegression
from torch import nn

from monai_breast.data.files import writing
from monai_breast.data.study_folder import LESIONS_FILE
from monai_breast.errors import InputError
from monai_breast.stats.calibration import fit_logit_calibration

Scored = dict[str, np.ndarray]
_TEMPERATURES = (0.5, 4.0)


class BottleneckStages:
    """Training cases fit the heads and the classifier. Validation cases only calibrate them.

    Args:
        network: With a `bottleneck`, a `readout` and a `staged` flag. It is changed in place.
        min_examples: Training cases that a concept needs with it, and without it; and that an MRI input needs.
        head_penalty: L2, on the heads' weights for standardised features.
        classifier_penalty: L2, as the inverse of scikit-learn's `C`.
    """

    def __init__(
        self, network: Any, min_examples: int = 5, head_penalty: float = 0.01, classifier_penalty: float = 1.0
    ) -> None:
        if not hasattr(network, "bottleneck"):
            raise InputError(f"{type(network).__name__} has no concept bottleneck. Use --readout black_box.")
        self.network, self.bottleneck, self.choices = network, network.bottleneck, network.bottleneck.choices
        self.min_examples, self.head_penalty, self.classifier_penalty = min_examples, head_penalty, classifier_penalty
        self.learned: dict[str, Any] = {}

    @torch.no_grad()
    def fit(self, score: Callable[[str], Scored]) -> None:
        """`score` runs the network on a partition, once; everything else works on what it returns."""
        if self.network.readout == "concepts":
            self._fit_bottleneck(self._tensors(score("train")), self._tensors(score("validation")))
            self.network.staged.fill_(True)

    def _variants(self, train: Mapping[str, torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """The features, weights and known states to learn from, for each variant of the input. The first is whole."""
        return train["features"][None], torch.ones_like(train["logits"])[None], train["states"][None]

    def _measured(self, concept: str) -> bool:
        return False

    def record(self, scored: Mapping[str, Scored], folder: Path) -> dict[str, Any]:
        """Store the held-out cases' features and concepts, add two read-outs, and describe the fit."""
        kept = ["features"]
        if self.network.readout == "concepts":
            kept += ["concepts", "concept_labels"]
            for values in scored.values():
                values |= self._other_readouts(self._tensors(values))
        with writing(folder / LESIONS_FILE) as file:
            arrays: dict[str, Any] = {f"{name}_{key}": values[key] for name, values in scored.items() for key in kept}
            np.savez_compressed(file, **arrays)
        return self.learned

    def _other_readouts(self, scored: Mapping[str, torch.Tensor]) -> Scored:
        """If plain yes and no score clearly worse, the concepts' probabilities carry more than the concepts."""
        truth = self.choices.overruled(scored["states"], scored["concept_labels"])
        calls = scored["concepts"].new_tensor(self.choices.bank.calls(as_array(scored["concepts"])))
        return {
            "probability_thresholded_concepts": as_array(self.bottleneck.classifier(calls)[:, 0].sigmoid()),
            "probability_corrected_concepts": as_array(self.bottleneck(scored["features"], truth)["logit"].sigmoid()),
        }

    def _tensors(self, scored: Scored) -> dict[str, torch.Tensor]:
        return {key: torch.from_numpy(values).to(self.network.staged.device) for key, values in scored.items()}

    def _fit_bottleneck(self, train: Mapping[str, torch.Tensor], validation: Mapping[str, torch.Tensor]) -> None:
        labels, bottleneck = train["concept_labels"], self.bottleneck
        counts = torch.stack([(labels == state).sum(dim=0) for state in (1, 0)])
        bottleneck.trained.copy_(counts.min(dim=0).values >= self.min_examples)
        features, weights, states = self._variants(train)
        self._fit_heads(features, weights, labels)
        self._soften_heads(validation)

        # The classifier also learns from the true concepts, so that a correction gives it nothing unfamiliar.
        logits = bottleneck.heads(features)
        predicted, true = (
            self.choices(logits, states),
            self.choices(logits[0], self.choices.overruled(states[0], labels)),
        )
        rows = torch.cat([predicted, true[None]]) * bottleneck.trained
        shares = torch.cat([weights, weights.new_ones(1, len(labels))]) / 2
        fitted = LogisticRegression(C=1 / self.classifier_penalty, max_iter=1000).fit(
            as_array(rows.flatten(0, 1)), as_array(train["label"].repeat(len(rows))), as_array(shares.flatten())
        )
        classifier = bottleneck.classifier
        classifier.weight.copy_(torch.from_numpy(fitted.coef_))
        classifier.bias.copy_(torch.from_numpy(fitted.intercept_))
        # Folded into the weights, so that contributions add up to the calibrated logit.
        slope, intercept = calibration_line(
            validation, bottleneck(validation["features"], validation["states"])["logit"]
        )
        classifier.weight.mul_(slope)
        classifier.bias.mul_(slope).add_(intercept)
        self.learned["concepts"] = {
            "trained": bottleneck.trained.tolist(),
            "present": counts[0].tolist(),
            "absent": counts[1].tolist(),
            "weight": (classifier.weight[0] * predicted[0].std(dim=0)).tolist(),
            "measured": list(map(self._measured, self.choices.bank.concepts)),
        }

    def _fit_heads(self, features: torch.Tensor, weights: torch.Tensor, labels: torch.Tensor) -> None:
        """All at once: the loss is convex wherever a group's label is known or unknown as a whole."""
        mean, spread = features[0].mean(dim=0), features[0].std(dim=0).mean().clamp(min=1e-3)
        standard = (features - mean) / spread
        heads = nn.Linear(standard.shape[-1], labels.shape[1], device=labels.device)
        for parameter in heads.parameters():
            nn.init.zeros_(parameter)
        optimizer = torch.optim.LBFGS(heads.parameters(), max_iter=100, history_size=10, line_search_fn="strong_wolfe")

        def loss() -> torch.Tensor:
            optimizer.zero_grad()
            fit = (self.choices.loss(heads(standard), labels) * weights).sum() / weights.sum()
            total = fit + self.head_penalty * (heads.weight.square().sum() + 0.01 * heads.bias.square().sum())
            total.backward()
            return total

        optimizer.step(loss)
        self.bottleneck.heads.weight.copy_(heads.weight / spread)
        self.bottleneck.heads.bias.copy_(heads.bias - heads.weight @ mean / spread)

    def _soften_heads(self, validation: Mapping[str, torch.Tensor]) -> None:
        """One temperature for all: the encoders have seen the training cases, which makes the heads too sure."""
        logits, labels = self.bottleneck.heads(validation["features"]), validation["concept_labels"]
        labels = torch.where(self.choices.together @ self.bottleneck.trained.float() > 0, labels, -1)
        found = minimize_scalar(lambda t: self.choices.loss(logits / t, labels).mean().item(), bounds=_TEMPERATURES)
        for parameter in self.bottleneck.heads.parameters():
            parameter.div_(float(found.x))


def as_array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy()


def calibration_line(validation: Mapping[str, torch.Tensor], logits: torch.Tensor) -> torch.Tensor:
    found = fit_logit_calibration(as_array(validation["label"]), as_array(logits).astype(float))
    return logits.new_tensor([found.slope, found.intercept])
