"""What a model's calls would do in the clinic."""

import numpy as np

from monai_breast.stats.bootstrap import Estimate


def net_benefit(label: np.ndarray, probability: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Vickers and Elkin's, at each threshold between 0 and 1, for acting on a probability of that or more."""
    acted = probability >= thresholds[:, None]
    return (acted & (label == 1)).mean(axis=1) - (acted & (label == 0)).mean(axis=1) * thresholds / (1 - thresholds)


def predictive_values(sensitivity: Estimate, specificity: Estimate, prevalence: float) -> list[Estimate]:
    """The positive and the negative one, by Bayes' rule."""
    hits, clear = (np.append(one.value, one.replicates) for one in (sensitivity, specificity))
    with np.errstate(invalid="ignore", divide="ignore"):
        positive = hits * prevalence / (hits * prevalence + (1 - clear) * (1 - prevalence))
        negative = clear * (1 - prevalence) / (clear * (1 - prevalence) + (1 - hits) * prevalence)
    return [Estimate(float(values[0]), values[1:]) for values in (positive, negative)]
