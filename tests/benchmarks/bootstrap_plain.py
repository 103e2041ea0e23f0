"""A scikit-learn loop over resampled patients."""

import numpy as np
from sklearn.metrics import roc_auc_score


def run(folder):
    cases, random, aurocs = dict(np.load(folder / "cases.npz")), np.random.default_rng(0), []
    rows_of = [np.flatnonzero(cases["patient_id"] == patient) for patient in np.unique(cases["patient_id"])]
    for _ in range(2000):
        rows = np.concatenate([rows_of[patient] for patient in random.integers(len(rows_of), size=len(rows_of))])
        aurocs.append(roc_auc_score(cases["label"][rows], cases["probability"][rows]))
    np.save(folder / "plain.npy", aurocs)
