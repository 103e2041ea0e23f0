"""What the predictor does for MRI lesions alone: check their inputs, and explain the ensemble by concept."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from monai.transforms import Compose
from scipy.special import expit, logit

from monai_breast.data.concepts import ConceptBank
from monai_breast.data.manifest import Case
from monai_breast.data.prediction import Finding, Lesion, Prediction
from monai_breast.errors import InputError
from monai_breast.reports.lesion_views import lesion_views
from monai_breast.stats.calibration import Calibration
from monai_breast.transforms.lesion_crop import CropLesiond, has_input

Outputs = Sequence[Mapping[str, np.ndarray]]
_SAME = 1e-6
_CURVE_FACTS = ("curve", "times", "before_phase", "early_phase", "initial_percent", "delayed_percent", "timing")


class LesionEnsemble:
    """The members of an MRI model.

    Attributes:
        bank: Their concepts; none unless they are concept bottlenecks.
        trained: Which concepts every member has learned.
    """

    def __init__(self, members: Sequence[Any], calibration: Calibration) -> None:
        self.members, self.first, self.calibration = members, members[0], calibration
        self.bank = self.first.bottleneck.choices.bank if self.first.readout == "concepts" else ConceptBank([], [])
        self.trained = np.all([member.bottleneck.trained.tolist() for member in members], axis=0)
        self.inputs = [name for at, name in enumerate(self.first.inputs) if all(one.seen[at] for one in members)]

    def prepare(self, case: Case, steps: Compose, *, views: bool) -> Case:
        """Run the shared steps. Of what is known about a lesion's concepts, only its corrections count."""
        cropping = steps.get_index_of_first(lambda step: isinstance(step, CropLesiond))
        placed = steps({**case, "concepts": None, "report": None}, end=cropping)
        lesion = steps(placed, start=cropping)
        lacking, given = [name for name in self.inputs if not has_input(lesion, name)], lesion["concept_corrections"]
        if lacking == self.inputs and self.first.readout != "size":
            raise InputError(f"it has no {' or '.join(self.inputs)}, and the model reads nothing else.")
        if not self.bank.concepts and max(given) >= 0:
            raise InputError("it has corrections, and this model has no concepts. Leave them out.")
        if lacking:
            lesion["image_doubts"].append(f"it has no {', '.join(lacking).upper()}, so its probability is less certain")
        if ((np.array(given) == 1) & ~self.trained).any():
            lesion["image_doubts"].append(
                "a corrected finding is one that the model has not learned, and has no weight"
            )
        return lesion | {"given": given, "views": lesion_views(placed) if views else None}

    def describe(self, scored: Prediction, lesion: Case, outputs: Outputs) -> Prediction:
        """Add the lesion's facts, and its findings. Those and the base add up to the probability's logit."""
        facts, decision = lesion["facts"], {}
        if self.bank.concepts:
            visible = self.bank.visible([name for name in self.inputs if has_input(lesion, name)])
            sources = np.select([~self.trained, ~visible], ["untrained", "unseen"], "predicted")
            members = list(map(_last_layers, self.members, outputs))
            decision = {"members": members, "sources": sources.tolist(), "corrections": lesion["given"]}
            scored = replace(scored, **self._findings(decision, outputs))
        kinetics = {part: lesion.get(f"tic_{part}") for part in ("initial", "delayed")}
        kinetics |= {name: facts.get(name) for name in _CURVE_FACTS}
        place = facts["side"], facts["side_source"], facts["box_size"], facts["centre"]
        return replace(scored, lesion=Lesion(*place, kinetics, lesion["views"], decision))

    def _findings(self, decision: Mapping[str, Any], outputs: Outputs) -> dict[str, Any]:
        concepts, contributions, states = (
            np.array([output[name] for output in outputs], dtype=float)
            for name in ("concepts", "contributions", "states")
        )
        base, shared = share_out(np.array([member["bias"] for member in decision["members"]]), contributions)
        given = [np.array(decision["corrections"]) >= 0, (states >= 0).all(axis=0)]
        sources, confidence = np.select(given, ["corrected", "measured"], decision["sources"]), concepts.mean(axis=0)
        known, calls = ~np.isin(sources, ["untrained", "unseen"]), self.bank.calls(confidence).tolist()
        findings = (
            Finding(
                concept,
                str(sources[at]),
                present=calls[at] if known[at] else None,
                confidence=float(confidence[at]) if known[at] else None,
                contribution=float(self.calibration.slope * shared[at]),
            )
            for at, concept in enumerate(self.bank.concepts)
        )
        return {"base": self.calibration.slope * base + self.calibration.intercept, "findings": tuple(findings)}


def _last_layers(member: Any, output: Mapping[str, np.ndarray]) -> dict[str, Any]:
    classifier = member.bottleneck.classifier
    inputs = {"logits": output["concept_logits"].tolist(), "measured": output["measured"].tolist()}
    return inputs | {"weights": classifier.weight[0].tolist(), "bias": classifier.bias.item()}


def weightiest(findings: Sequence[Finding]) -> list[str]:
    """The concepts that were found in the images, from the largest contribution down."""
    found = [one for one in findings if one.present and one.source == "predicted"]
    return [one.concept for one in sorted(found, key=lambda one: -abs(one.contribution))]


def share_out(bias: np.ndarray, contributions: np.ndarray) -> tuple[float, np.ndarray]:
    """The logit of the members' mean probability, as a base and a part for each concept.

    Each member's logit is its bias plus its contributions. Averaging probabilities is not linear, so each member's
    contributions are scaled by how far a unit of its logit moved the result: DeepLIFT's rescale rule.
    """
    logits = bias + contributions.sum(axis=1)
    start, end = expit(bias), expit(logits)
    moved, change = logits - bias, end.mean() - start.mean()
    slopes = np.divide(end - start, moved, out=start * (1 - start), where=np.abs(moved) > _SAME)
    base, total = logit(start.mean()), logit(np.clip(end.mean(), 1e-7, 1 - 1e-7))
    back = (total - base) / change if abs(change) > _SAME**2 else 1 / (start.mean() * (1 - start.mean()))
    return float(base), back * slopes @ contributions / len(bias)
