"""2,000 patient resamples of 285 cases. Ours gives ten metrics; the baseline gives the AUROC alone."""

import numpy as np
import pandas as pd

from monai_breast.stats.bootstrap import bootstrap


def prepare(folder):
    random = np.random.default_rng(0)
    label = random.integers(2, size=285)
    np.savez(folder / "cases.npz", label=label, probability=random.normal(label), patient_id=np.arange(285) // 2)


def run(folder):
    cases = pd.DataFrame(dict(np.load(folder / "cases.npz")))
    np.save(folder / "ours.npy", bootstrap(cases.assign(call=cases["probability"] > 0.5), seed=0)["auroc"].replicates)


def compare(folder):
    np.testing.assert_allclose(np.load(folder / "ours.npy"), np.load(folder / "plain.npy"))
