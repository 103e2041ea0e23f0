"""Percentile intervals from resampling patients, each with all of their cases."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from monai_breast.stats.metrics import weighted_metrics

REPLICATES = 2000
_WEIGHTS_PER_PASS = 2_000_000


@dataclass(frozen=True)
class Estimate:
    """A metric on the cases themselves, and on each resample."""

    value: float
    replicates: np.ndarray

    def __sub__(self, other: "Estimate") -> "Estimate":
        """The paired difference, for estimates made on the same patients with the same seed."""
        return Estimate(self.value - other.value, self.replicates - other.replicates)

    def interval(self) -> dict[str, float | None]:
        """`value`, `low` and `high` (95%), or None if undefined. Resamples that lack a needed class are left out."""
        defined = self.replicates[np.isfinite(self.replicates)]
        if not np.isfinite(self.value) or not len(defined):
            return dict.fromkeys(("value", "low", "high"))
        low, high = np.percentile(defined, [2.5, 97.5])
        return {"value": self.value, "low": float(low), "high": float(high)}


def point_metrics(cases: pd.DataFrame) -> dict[str, float]:
    """Every metric of a table with `label`, `probability` and `call`."""
    return {name: float(values[0]) for name, values in _metrics(cases, np.ones((1, len(cases)))).items()}


def bootstrap(cases: pd.DataFrame, *, seed: int, replicates: int = REPLICATES) -> dict[str, Estimate]:
    """Every metric of such a table that also has `patient_id`. The resamples depend on the seed and the ids alone."""
    patient, ids = pd.factorize(cases["patient_id"], sort=True)
    random, passes = np.random.default_rng(seed), []
    step = max(1, _WEIGHTS_PER_PASS // len(cases))
    for start in range(0, replicates, step):
        count = min(step, replicates - start)
        drawn = random.integers(len(ids), size=(count, len(ids))) + len(ids) * np.arange(count)[:, None]
        times = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape)
        passes.append(_metrics(cases, times[:, patient]))
    return {
        name: Estimate(value, np.concatenate([metrics[name] for metrics in passes]))
        for name, value in point_metrics(cases).items()
    }


def _metrics(cases: pd.DataFrame, weights: np.ndarray) -> dict[str, np.ndarray]:
    return weighted_metrics(
        cases["label"].to_numpy(), cases["probability"].to_numpy(), cases["call"].to_numpy(), weights
    )
