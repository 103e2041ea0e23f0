"""python -m tests.benchmarks.cem_card DOWNLOAD MANIFEST STUDY MODEL

Adds to the shipped model's card what only CDD-CESM can tell. Every image is scored by the member that did not train on
its patient. DOWNLOAD has the folders `malignant_padded_512` and `full_size`, which no member trains on.
"""

import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import torch

from monai_breast.data.exams import find_exams
from monai_breast.data.manifest import read_manifest
from monai_breast.data.model_folder import ModelFolder
from monai_breast.data.study_folder import StudyFolder
from monai_breast.engines.memory import reusing_memory
from monai_breast.reports.image_saliency import evidence_map
from monai_breast.reports.results import StudyResults
from monai_breast.reports.tables import estimate_cell
from monai_breast.serving.predictor import Predictor
from monai_breast.stats.bootstrap import bootstrap
from monai_breast.transforms.trim import breast_box

SEED = 2027  # the study's, so that the card's intervals agree
METRICS = {"auroc": "AUROC", "sensitivity": "Sensitivity", "specificity": "Specificity"}
CARD = Path(__file__).with_suffix(".md").read_text(encoding="utf-8")


def shown(cases, name):
    return " ".join(estimate_cell(bootstrap(cases, seed=SEED)[name]))


def table(groups):
    rows = [
        [title, f"{len(own)} ({own['label'].sum()})", *(shown(own, name) for name in METRICS)]
        for title, own in groups.items()
    ]
    lines = [["Images", "Count (malignant)", *METRICS.values()], ["---"] * 5, *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def rescored(cases, scores):
    return cases.assign(probability=scores, call=scores >= cases["threshold"])


def padded_copy(source, path):
    """In a mammogram's usual proportions, at another size, off centre in a black frame, and as a JPEG."""
    cv2.imwrite(str(path), np.pad(cv2.resize(cv2.imread(source, 0), (660, 1200)), ((90, 30), (200, 460))))
    return path


class HeldOut:
    def __init__(self, model, folds):
        self.predictor, self.folds = Predictor(model, "cpu"), list(folds)

    def member(self, fold):
        return self.predictor.members[self.folds.index(fold)]

    def image(self, path):
        return self.predictor.network_input({"image": str(path)})[:, :1]

    @torch.no_grad()
    def score(self, path, fold):
        return self.predictor.inferer(self.image(path), self.member(fold))["probability"].item()

    def points(self, path, outline, fold):
        """Whether the peak is in the outline, and the outline's share of the breast."""
        pixels = cv2.imread(str(path), 0)
        lesion, breast = (one[breast_box(pixels)] for one in (cv2.imread(str(outline), 0) > 127, pixels > 12))
        heat = cv2.resize(evidence_map(self.member(fold), self.image(path)[0]), lesion.shape[::-1])
        return lesion.flat[heat.argmax()], lesion[breast].mean()


def paired_calls(cases, context):
    """For each malignant image, the share of pairings in which it is called; and whether it is without a partner."""
    breasts = [own for _, own in cases[cases["label"] == 1].groupby(["patient_id", "side"])]

    def called(own, other):
        scores = np.concatenate([one["probability_one_image"] for one in (own, other)])
        sides = dict(enumerate("L" * len(own) + "R" * len(other)))
        return context(scores, sides)[0] >= own["threshold"].iloc[0]

    for own in breasts:
        fold, patient = own.iloc[0][["fold", "patient_id"]]
        others = [one for one in breasts if one["fold"].iloc[0] == fold and one["patient_id"].iloc[0] != patient]
        yield own.assign(paired=np.mean([called(own, one) for one in others]), lone=called(own, own[:0]))


def share(cases, column):
    """With a 95% interval from resampling patients."""
    sums = cases.groupby("patient_id")[column].agg(["sum", "size"]).to_numpy(float)
    drawn = sums[np.random.default_rng(0).integers(len(sums), size=(2000, len(sums)))].sum(axis=1)
    return "{:.2f} ({:.2f} to {:.2f})".format(cases[column].mean(), *np.percentile(np.divide(*drawn.T), [2.5, 97.5]))


def by_name(folder):
    return {path.stem.strip(): path for path in folder.iterdir()}


def main(download, manifest, study, model):
    results = StudyResults(StudyFolder(study))
    held_out, listed = HeldOut(model, results.record["folds"]), read_manifest(manifest, "cem").cases
    facts = pd.read_csv(manifest).rename(columns={"label": "finding"}).drop(columns="patient_id")
    cases = results.stored("cem", "test").merge(facts).set_index("case_id", drop=False).rename_axis(None)
    cases["threshold"] = [results.folds["cem"][fold]["thresholds"]["probability"] for fold in cases["fold"]]
    cases = rescored(cases, cases["probability"])
    paths = {case["case_id"]: case["image"][0] for case in listed}
    with tempfile.TemporaryDirectory() as folder:
        copies = ((padded_copy(paths[name], Path(folder, "copy.jpg")), fold) for name, fold in cases["fold"].items())
        reframed = np.array([held_out.score(*copy) for copy in copies])
    both = [listed[at]["case_id"] for exam in find_exams(listed) if len(set(exam.values())) == 2 for at in exam]
    groups = {
        "All": cases,
        "One image at a time": rescored(cases, cases["probability_one_image"]),
        "One at a time, resized and padded": rescored(cases, reframed),
        "With the other breast": cases.loc[both],
        "Without it": cases.drop(both),
        **{f"{view} view": own for view, own in cases.groupby("view")},
        "Age under 50": cases[cases["age"] < 50],
        "Age 50 or more": cases[cases["age"] >= 50],
        **{f"Machine {machine}": own for machine, own in cases.groupby("machine")},
        "Malignant against benign": cases[cases["finding"] != "normal"],
        "Malignant against normal": cases[cases["finding"] != "benign"],
    }
    pairs = pd.concat(paired_calls(cases, held_out.predictor.context))

    images, outlines = (by_name(download / "malignant_padded_512" / name) for name in ("images", "lesion_masks"))
    padded = cases[cases.index.isin(images) & (cases["label"] == 1)].copy()
    padded["padded"] = [held_out.score(images[name], fold) for name, fold in padded["fold"].items()]
    padded[["hit", "area"]] = [held_out.points(images[n], outlines[n], fold) for n, fold in padded["fold"].items()]
    calibrated = np.vectorize(held_out.predictor.calibration)
    originals = [
        "{:.2f} (stretched {:.2f})".format(
            *calibrated([held_out.score(path, cases["fold"][name]), cases["probability_one_image"][name]])
        )
        for name, path in sorted(by_name(download / "full_size").items())
        if name in cases.index
    ]
    added = CARD.format(
        table=table(groups),
        paired=share(pairs, "paired"),
        lone=share(pairs, "lone"),
        copies=len(padded),
        padded_calls=(padded["padded"] >= padded["threshold"]).sum(),
        stretched_calls=(padded["probability_one_image"] >= padded["threshold"]).sum(),
        difference=np.median(abs(calibrated(padded["padded"]) - calibrated(padded["probability_one_image"]))),
        originals=" and ".join(originals),
        pointing=share(padded, "hit"),
        chance=padded["area"].mean(),
    )
    card = ModelFolder(model).card_path
    card.write_text(card.read_text().replace("## Output", f"{added}## Output"))


if __name__ == "__main__":
    with reusing_memory():
        main(*map(Path, sys.argv[1:]))
