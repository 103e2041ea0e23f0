"""Generated ratings, to show a reader study's analysis. They gain from help by construction."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from monai_breast.data.outputs import new_folder
from monai_breast.data.reader_study import CATEGORIES, PHASES, ReaderStudy


def write_example(study: ReaderStudy, output: Path) -> None:
    """Copy a study's key to a new folder, with filled worksheets. Real ratings are never touched."""
    random = np.random.default_rng(0)
    difficulty = random.normal(0, 0.5, len(study.lesions))
    with new_folder(output) as root:
        copy = replace(study, root=root)
        copy.save()
        for reader, years in study.readers.items():
            impressions = difficulty + random.normal(0, 1.1 - 0.05 * min(years, 12), len(difficulty))
            for phase in PHASES:
                ratings = (
                    _rating(random, study, *pair, helped=phase == "2")
                    for pair in zip(study.lesions, impressions, strict=True)
                )
                copy.write_worksheet(phase, reader, dict(enumerate(ratings)))


def _rating(
    random: np.random.Generator, study: ReaderStudy, lesion: dict[str, Any], impression: float, helped: bool
) -> dict[str, Any]:
    suspicion = impression + 1.8 * lesion["label"] + helped * (lesion["call"] - 0.6) + random.normal(0, 0.3)
    rating = {
        "category": CATEGORIES[np.searchsorted([-1.0, 0.3, 2.2], suspicion)],
        "seconds": round(random.lognormal(np.log(95 if helped else 125), 0.35)),
    }
    for title, choices in study.questions.items():
        seen = lesion["answers"].get(title) if random.random() < 0.7 else None
        suggested = lesion["model_answers"].get(title) if helped and random.random() < 0.6 else None
        rating[title] = seen or suggested or str(random.choice(list(choices)))
    return rating
