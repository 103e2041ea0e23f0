"""What the predictor does for MRI lesions alone: check their inputs, and explain the ensemble by concept."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import expit, logit

from monai_breast.data.manifest import Case
from monai_breast.data.prediction import Finding
from monai_breast.errors import InputError
from monai_breast.stats.calibration import Calibration
from monai_breast.transforms.lesion_crop import has_input

_SAME = 1e-6


def ready_lesion(lesion: Case, members: Sequence[Any]) -> Case:
    """Let its corrections count, and compare its inputs with those that the model learned from."""
    learned = [name for at, name in enumerate(members[0].inputs) if all(member.seen[at] for member in members)]
    lacking = [name for name in learned if not has_input(lesion, name)]
    if lacking == learned and members[0].readout != "size":
        raise InputError(f"it has no {' or '.join(learned)}, and the model reads nothing else.")
    if members[0].readout != "concepts" and max(lesion["concept_corrections"]) >= 0:
        raise InputError("it has corrections, and this model has no concepts. Leave the column out.")
    doubts = [f"it has no {', '.join(lacking).upper()}, so the probability is less well calibrated"] if lacking else []
    return lesion | {"given": lesion["concept_corrections"], "image_doubts": [*lesion["image_doubts"], *doubts]}


def explain_ensemble(
    members: Sequence[Any],
    outputs: Sequence[Mapping[str, np.ndarray]],
    corrections: Sequence[int],
    calibration: Calibration,
) -> tuple[float, tuple[Finding, ...]]:
    """The base logit, and each concept's finding. The base and all contributions add up to the probability's logit."""
    concepts, contributions, states = (
        np.array([output[name] for output in outputs], dtype=float) for name in ("concepts", "contributions", "states")
    )
    bias = np.array([member.bottleneck.classifier.bias.item() for member in members])
    base, shared = share_out(bias, contributions)
    trained = np.all([member.bottleneck.trained.tolist() for member in members], axis=0)
    bank, confidence = members[0].bottleneck.choices.bank, concepts.mean(axis=0)
    has = np.all([output["present"] for output in outputs], axis=0)
    visible = bank.visible([name for name, present in zip(members[0].inputs, has, strict=True) if present])
    conditions = [np.array(corrections) >= 0, (states >= 0).all(axis=0), ~trained, ~visible]
    sources = np.select(conditions, ["corrected", "measured", "untrained", "unseen"], "predicted")
    known, calls = ~np.isin(sources, ["untrained", "unseen"]), bank.calls(confidence).tolist()
    findings = (
        Finding(
            concept,
            str(sources[at]),
            present=calls[at] if known[at] else None,
            confidence=float(confidence[at]) if known[at] else None,
            contribution=float(calibration.slope * shared[at]),
        )
        for at, concept in enumerate(bank.concepts)
    )
    return calibration.slope * base + calibration.intercept, tuple(findings)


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
