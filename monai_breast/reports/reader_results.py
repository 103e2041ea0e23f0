"""The statistics of a reader study, as the plain values of `results.json`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from monai_breast.data.reader_study import CATEGORIES, PHASES, ReaderStudy
from monai_breast.stats.agreement import gwet_ac1, rating_counts
from monai_breast.stats.bootstrap import bootstrap, point_metrics
from monai_breast.stats.comparisons import mcnemar, wilcoxon

METRICS = {"accuracy": "Accuracy", "sensitivity": "Recall", "precision": "Precision", "specificity": "Specificity"}
MALIGNANT = CATEGORIES[2:]


def reader_results(study: ReaderStudy, experienced_from: float = 5) -> dict[str, Any]:
    """Comparisons of the phases use the lesions that a reader rated in both."""
    ratings, lesions = study.ratings(), pd.DataFrame(study.lesions)
    ratings = ratings.join(lesions[["patient_id", "label"]], on="lesion").join(
        lesions["call"].rename("model"), on="lesion"
    )
    ratings["call"] = ratings["probability"] = ratings["category"].isin(MALIGNANT)
    rated = ratings[ratings["category"].notna()].astype({"probability": float})
    paired = rated[rated.duplicated(["reader", "lesion"], keep=False)].sort_values(["reader", "lesion"])
    seniors = paired["reader"].map(study.readers) >= experienced_from
    groups = {
        "All readers": paired,
        f"Under {experienced_from:g} years": paired[~seniors],
        f"{experienced_from:g} years or more": paired[seniors],
    }
    choices = {"category": CATEGORIES} | {title: list(own) for title, own in study.questions.items()}
    model = lesions.assign(probability=lesions["call"], call=lesions["call"] == 1)
    return {
        "marks": [*study.marks, *["synthetic ratings"] * bool(ratings["synthetic"].any())],
        "lesions": {
            "all": len(lesions),
            "malignant": int(lesions["label"].sum()),
            "patients": lesions["patient_id"].nunique(),
        },
        "model": _metrics(model)
        | {"concept_accuracy": _concept_accuracy(study, pd.DataFrame(list(lesions["model_answers"])))},
        "readers": {
            name: {"years": years}
            | _reader(study, ratings[ratings["reader"] == name], paired[paired["reader"] == name], choices)
            for name, years in study.readers.items()
        },
        "groups": {title: _group(own) for title, own in groups.items() if len(own)},
        "times": _times(ratings),
        "between_readers": {
            item: {phase: _ac1(ratings[ratings["phase"] == phase], "reader", item, own) for phase in PHASES}
            for item, own in choices.items()
        },
    }


def _phases(table: pd.DataFrame) -> list[pd.DataFrame]:
    return [table[table["phase"] == phase] for phase in PHASES]


def _metrics(cases: pd.DataFrame) -> dict[str, float]:
    found = point_metrics(cases) if len(cases) else {}
    return {name: found.get(name, np.nan) for name in METRICS}


def _reader(study: ReaderStudy, ratings: pd.DataFrame, paired: pd.DataFrame, choices: dict[str, Any]) -> dict[str, Any]:
    both, rated = _phases(paired), _phases(ratings[ratings["category"].notna()].astype({"probability": float}))
    alone, helped = (_right(own, "call") for own in both)
    return {
        "rated_twice": len(alone),
        "phases": {
            phase: _metrics(own) | {"concept_accuracy": _concept_accuracy(study, own.set_index("lesion"))}
            for phase, own in zip(PHASES, both if len(paired) else rated, strict=True)
        },
        "help": _mcnemar(helped, alone),
        "model_against_reader": _mcnemar(_right(rated[0], "model"), _right(rated[0], "call")),
        "times": _times(ratings),
        "between_phases": {item: _ac1(ratings, "phase", item, own) for item, own in choices.items()},
        "changes": _changes(both),
    }


def _right(ratings: pd.DataFrame, call: str) -> np.ndarray:
    return (ratings[call] == ratings["label"]).to_numpy()


def _mcnemar(first: np.ndarray, second: np.ndarray) -> dict[str, float]:
    gained, lost, p = mcnemar(first, second)
    return {"gained": gained, "lost": lost, "p": p if len(first) else np.nan}


def _concept_accuracy(study: ReaderStudy, answers: pd.DataFrame) -> float:
    """The share of answers that are right, of those whose truth is known. `answers` are by lesion."""
    truth = pd.DataFrame([one["answers"] for one in study.lesions]).reindex(
        answers.index, columns=list(study.questions)
    )
    answers = answers.reindex(columns=truth.columns)
    known = (truth.notna() & answers.notna()).to_numpy()
    return float((truth.to_numpy() == answers.to_numpy())[known].mean()) if known.any() else np.nan


def _group(paired: pd.DataFrame) -> dict[str, Any]:
    """Intervals resample patients, with all their readings; the readers are taken as fixed."""
    alone, helped = (bootstrap(own, seed=0) for own in _phases(paired))
    estimates = {"1": alone, "2": helped, "difference": {name: helped[name] - alone[name] for name in METRICS}}
    return {"readers": paired["reader"].nunique()} | {
        key: {name: own[name].interval() for name in METRICS} for key, own in estimates.items()
    }


def _times(ratings: pd.DataFrame) -> dict[str, Any]:
    """Several readers' times are averaged for each lesion before the test, which needs independent pairs."""
    both = (
        ratings.pivot(index=["reader", "lesion"], columns="phase", values="seconds")
        .reindex(columns=list(PHASES))
        .dropna()
    )
    by_lesion = both.groupby("lesion").mean()
    p = wilcoxon(*(by_lesion[phase].to_numpy() for phase in PHASES)) if len(both) else np.nan
    return {
        phase: {"median": own.median(), "mean": own.mean(), "sd": own.std(), "all": own.tolist()}
        for phase, own in both.items()
    } | {"p": p}


def _ac1(ratings: pd.DataFrame, raters: str, item: str, categories: Sequence[str]) -> dict[str, float]:
    return gwet_ac1(rating_counts(ratings.pivot(index="lesion", columns=raters, values=item), categories))


def _changes(both: Sequence[pd.DataFrame]) -> dict[str, list[int]]:
    """The MRI paper's Table 3: each count, with the count that it is a share of."""
    (before, after), label = (own["category"].to_numpy(int) for own in both), both[0]["label"].to_numpy()
    every, down, up = np.ones(len(label), dtype=bool), after < before, after > before
    spared, sent = (before == 4) & (after < 4), (before < 4) & (after == 4)
    rows = {
        "No change": (before == after, every),
        "Any change": (down | up, every),
        "Downgraded": (down, down | up),
        "From 4 to 2 or 3": (spared, down),
        "From 5 to 2 or 3": ((before == 5) & (after < 4), down),
        "From 3 to 2": ((before == 3) & (after == 2), down),
        "From 5 to 4": ((before == 5) & (after == 4), down),
        "Upgraded": (up, down | up),
        "From 2 or 3 to 4": (sent, up),
        "From 2 or 3 to 5": ((before < 4) & (after == 5), up),
        "From 2 to 3": ((before == 2) & (after == 3), up),
        "From 4 to 5": ((before == 4) & (after == 5), up),
        "Rightly from 4 to 2 or 3: benign": (spared & (label == 0), spared),
        "Wrongly from 4 to 2 or 3: cancer": (spared & (label == 1), spared),
        "Rightly from 2 or 3 to 4: cancer": (sent & (label == 1), sent),
        "Wrongly from 2 or 3 to 4: benign": (sent & (label == 0), sent),
    }
    return {title: [int(part.sum()), int(whole.sum())] for title, (part, whole) in rows.items()}
