"""Concepts as probabilities, and the linear classifier on them."""

import torch
from torch import nn

from monai_breast.data.concepts import UNKNOWN, ConceptBank
from monai_breast.data.lesion_cells import KINETICS

KINETIC_CONCEPTS = tuple(f"{part}.{name}" for part, names in KINETICS.items() for name in names)
_LARGEST_LOGIT = 30.0


class ConceptChoices(nn.Module):
    """A softmax over each exclusive group and "none of them". Any other concept is a group of one, hence a sigmoid.

    States, like labels, have shape (n, concepts) and hold 1, 0 or `UNKNOWN`.
    """

    together: torch.Tensor
    of_kinetics: torch.Tensor

    def __init__(self, bank: ConceptBank) -> None:
        super().__init__()
        self.bank, concepts = bank, bank.concepts
        groups = [{concept, *self.bank.rivals(concept)} for concept in concepts]
        together = [[float(other in group) for other in concepts] for group in groups]
        self.register_buffer("together", torch.tensor(together), persistent=False)
        same = [[float(kinetic == concept) for concept in concepts] for kinetic in KINETIC_CONCEPTS]
        self.register_buffer("of_kinetics", torch.tensor(same), persistent=False)

    def forward(self, logits: torch.Tensor, states: torch.Tensor | None = None) -> torch.Tensor:
        """Probabilities. A concept that is known to be absent leaves its share to the rest of its group."""
        odds = logits.clamp(-_LARGEST_LOGIT, _LARGEST_LOGIT).exp()
        if states is None:
            return odds / (1 + odds @ self.together)
        odds = odds * (states != 0)
        return torch.where(states == 1, 1.0, odds / (1 + odds @ self.together))

    def loss(self, logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """By lesion, the negative log probability of all that its labels allow. An unknown label allows anything."""
        odds = logits.clamp(-_LARGEST_LOGIT, _LARGEST_LOGIT).exp()
        none_allowed = ((labels == 1).float() @ self.together == 0).float()
        by_concept = (odds @ self.together).log1p() - ((odds * (labels != 0)) @ self.together + none_allowed).log()
        return (by_concept / self.together.sum(dim=0)).sum(dim=-1)

    def measured(self, kinetics: torch.Tensor) -> torch.Tensor:
        """The states of the concepts that only repeat the one-hot kinetics."""
        present = kinetics @ self.of_kinetics
        return torch.where(present @ self.together > 0, present.long(), UNKNOWN)

    def overruled(self, states: torch.Tensor, corrections: torch.Tensor) -> torch.Tensor:
        """As in `ConceptBank.encode`: a correction replaces its whole group, unless it only denies what was absent."""
        decisive = (corrections == 1) | ((corrections == 0) & (states == 1))
        return torch.where((decisive.float() @ self.together > 0) | (corrections != UNKNOWN), corrections, states)


class Bottleneck(nn.Module):
    """Linear concept heads, and a linear classifier that sees nothing but their probabilities.

    Attributes:
        trained: Which concepts had enough examples. The others have no weight, and are not reported.
    """

    trained: torch.Tensor

    def __init__(self, features: int, bank: ConceptBank) -> None:
        super().__init__()
        self.choices, count = ConceptChoices(bank), len(bank.concepts)
        self.heads, self.classifier = nn.Linear(features, count), nn.Linear(count, 1)
        self.register_buffer("trained", torch.zeros(count, dtype=torch.bool))
        self.requires_grad_(False)  # they are fitted after the encoders, on cached features

    def forward(self, features: torch.Tensor, states: torch.Tensor) -> dict[str, torch.Tensor]:
        """`contributions` and the classifier's bias add up to `logit`."""
        logits = self.heads(features)
        concepts = self.choices(logits, states)
        contributions = concepts * self.classifier.weight[0]
        logit = contributions.sum(dim=-1) + self.classifier.bias
        return {"concept_logits": logits, "concepts": concepts, "contributions": contributions, "logit": logit}
