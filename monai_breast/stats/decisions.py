"""What a model's calls would do in the clinic."""

import numpy as np


def net_benefit(label: np.ndarray, probability: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Vickers and Elkin's, at each threshold between 0 and 1, for acting on a probability of that or more."""
    acted = probability >= thresholds[:, None]
    return (acted & (label == 1)).mean(axis=1) - (acted & (label == 0)).mean(axis=1) * thresholds / (1 - thresholds)
