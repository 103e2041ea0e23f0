"""How well the label can be told without looking at the tissue."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold

from monai_breast.stats.covariates import as_numbers

Split = tuple[np.ndarray, np.ndarray]  # the places of the cases to fit on, and of those to score
_KNOTS, _FOLDS = 7, 5


def patient_splits(cases: pd.DataFrame, seed: int) -> list[Split]:
    """Stratified folds of a table with `label` and `patient_id`; none if a class has under two patients."""
    least = cases.groupby("label")["patient_id"].nunique().reindex([0, 1], fill_value=0).min()
    splitter = StratifiedGroupKFold(min(_FOLDS, max(least, 2)), shuffle=True, random_state=seed)
    return list(splitter.split(cases, cases["label"], cases["patient_id"])) if least >= 2 else []


def shortcut_predictions(
    cases: pd.DataFrame, groups: Mapping[str, pd.DataFrame], splits: Iterable[Split]
) -> dict[str, pd.DataFrame]:
    """For each group of columns that varies, the scored cases with a `probability` and a `call` from it alone."""
    label, scored = cases["label"].to_numpy(), {}
    splits = [split for split in splits if len(set(label[split[0]])) == 2]
    for name, columns in groups.items():
        if splits and columns.nunique().max() > 1:
            parts = []
            for fitted, held_out in splits:
                features = np.hstack([part for column in columns for part in _encoded(columns[column], fitted)])
                # Balanced, so that folds with nothing to learn agree on a half instead of on their own prevalence.
                model = LogisticRegression(class_weight="balanced", max_iter=500).fit(features[fitted], label[fitted])
                parts.append(
                    cases.iloc[held_out].assign(probability=model.predict_proba(features[held_out])[:, 1].round(6))
                )
            scored[name] = pd.concat(parts).assign(call=lambda own: own["probability"] >= 0.5)
    return scored


def _encoded(text: pd.Series, fitted: np.ndarray) -> Iterator[np.ndarray]:
    """Categories one-hot. Numbers by their rank, as a line and as a bump at each knot, to fit any shape."""
    numbers = as_numbers(text)
    if numbers is None:
        yield text.to_numpy()[:, None] == text.iloc[fitted].value_counts().index[:50].to_numpy()
        return
    known = np.sort(numbers.iloc[fitted].dropna())
    rank = sum(np.searchsorted(known, numbers, side) for side in ("left", "right")) / max(2 * len(known), 1)
    rank = np.where(numbers.isna(), 0.5, rank)[:, None]
    bumps = np.maximum(0, 1 - np.abs(rank * (_KNOTS - 1) - np.arange(_KNOTS)))
    yield np.hstack([3 * rank, bumps, numbers.isna().to_numpy()[:, None]])
