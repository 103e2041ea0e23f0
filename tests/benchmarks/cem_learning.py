"""python -m tests.benchmarks.cem_learning MANIFEST SEED ...

Whether the fast path learns as well as the plain one: both sides of `cem_fold` on real images, one split a seed.
"""

import json
import sys
import tempfile
from pathlib import Path

import pandas as pd
from sklearn.metrics import roc_auc_score

from tests.benchmarks.__main__ import timed
from tests.benchmarks.cem_fold import write_job


def main(manifest, *seeds):
    rows = pd.read_csv(manifest)
    for seed in map(int, seeds):
        with tempfile.TemporaryDirectory() as temporary:
            write_job(folder := Path(temporary), Path(manifest).resolve(), seed)
            seconds = [timed(name, folder)[0] for name in ("cem_fold", "cem_fold_plain")]
            ours = json.loads((folder / "study/arms/mobilenetv2_masked/fold_0/result.json").read_text())
            plain, job = (json.loads((folder / f"{name}.json").read_text()) for name in ("plain", "job"))
        print(f"seed {seed}, ours and plain: {seconds[0]:.0f} and {seconds[1]:.0f} s")
        print(f"  last training loss {ours['history'][-1]['train_loss']:.3f} and {plain['losses'][-1]:.3f}")
        for side, own in pd.DataFrame(ours["predictions"]).groupby("partition"):
            truth = rows[rows["patient_id"].astype(str).isin(job["fold"][side])]["label"] == "malignant"
            areas = roc_auc_score(own["label"], own["probability"]), roc_auc_score(truth, plain[side])
            print(f"  {side} AUROC of {len(own)} images {areas[0]:.3f} and {areas[1]:.3f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
