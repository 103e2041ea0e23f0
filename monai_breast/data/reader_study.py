"""A reader study's folder: its key, and the worksheets that readers fill in."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from monai_breast.data.concepts import ConceptBank, concept_title, group_of
from monai_breast.data.files import read_record, write_csv, write_json
from monai_breast.data.labels import birads_category
from monai_breast.data.sheets import plain_name, read_sheet
from monai_breast.data.workbooks import write_workbook
from monai_breast.errors import InputError, refuse_all

logger = logging.getLogger(__name__)
FORMAT_VERSION = 1
PHASES = {"1": "without the model", "2": "with the model's report"}
CATEGORIES = ("2", "3", "4", "5")  # the last two call a lesion malignant
MAX_READERS = 100
_LESION, _CATEGORY, _SECONDS = "Lesion", "BI-RADS", "Seconds"
_READER, _SYNTHETIC = "Reader", "Synthetic"


def parse_readers(words: Sequence[str]) -> dict[str, float]:
    """Years of experience by name, from `A:3 B:11`."""
    found = [
        re.fullmatch(r"([\w-]{1,40}):(\d{1,2}(?:\.\d+)?)", one) for word in words for one in word.split(",") if one
    ]
    readers = {match[1]: float(match[2]) for match in found if match}
    if not 0 < len({name.casefold() for name in readers}) == len(found) <= MAX_READERS:
        raise InputError(
            f"Give up to {MAX_READERS} different readers, each with years of experience: --readers A:3 B:11"
        )
    return readers


def questions_of(bank: ConceptBank, concepts: Sequence[str]) -> dict[str, dict[str, str | None]]:
    """By column, each answer with the concept that it states. An exclusive group is one question."""
    questions: dict[str, dict[str, str | None]] = {}
    for concept in concepts:
        if (group := group_of(concept)) in bank.exclusive:
            own = {concept_title(one).partition(": ")[2]: one for one in bank.concepts if group_of(one) == group}
            questions[concept_title(group)] = {**own, "none of these": None}
        else:
            questions[concept_title(concept)] = {"yes": concept, "no": None}
    return questions


def answers_of(questions: Mapping[str, Mapping[str, str | None]], states: Mapping[str, bool | None]) -> dict[str, str]:
    """The answers that known concepts give."""
    answers = {}
    for title, choices in questions.items():
        known = {answer: states.get(concept) for answer, concept in choices.items() if concept}
        if any(known.values()) or None not in known.values():
            answers[title] = next((answer for answer, present in known.items() if present), list(choices)[-1])
    return answers


@dataclass(frozen=True)
class ReaderStudy:
    """The content of `key.json`, which readers must not see.

    Attributes:
        readers: Years of experience by name.
        questions: As `questions_of` gives them.
        lesions: Each has `case_id`, `patient_id`, `label`, `side`, its `codes` by phase, the true `answers`, and the
            model's `call` and `model_answers`.
        orders: By phase and reader, the lesions' places in `lesions`.
    """

    root: Path
    readers: dict[str, float]
    questions: dict[str, dict[str, str | None]]
    lesions: list[dict[str, Any]]
    orders: dict[str, dict[str, list[int]]]
    model: str
    marks: list[str]

    @classmethod
    def open(cls, root: Path) -> "ReaderStudy":
        absent = f"{root} is not a reader study. Make one with: monai-breast readers worksheets"
        key = read_record(root / "key.json", FORMAT_VERSION, absent)
        return cls(root, **{name: value for name, value in key.items() if name != "format_version"})

    def worksheet(self, phase: str, reader: str) -> Path:
        return self.root / f"phase{phase}" / f"{reader}.xlsx"

    def save(self) -> None:
        write_json(
            self.root / "key.json",
            {"format_version": FORMAT_VERSION} | {k: v for k, v in asdict(self).items() if k != "root"},
        )
        rows = [
            {"case_id": one["case_id"]} | {f"phase{p}": code for p, code in one["codes"].items()}
            for one in self.lesions
        ]
        write_csv(self.root / "key.csv", list(rows[0]), rows)

    def write_worksheet(self, phase: str, reader: str, example: Mapping[int, Mapping[str, Any]] | None = None) -> None:
        """A blank one, or one with generated ratings by lesion, which is marked as such in every row."""
        rows = []
        for at in self.orders[phase][reader]:
            lesion, rating = self.lesions[at], example[at] if example else {}
            rows.append(
                {_LESION: lesion["codes"][phase], _READER: reader, "Side": lesion["side"] or ""}
                | {title: rating.get(title, "") for title in self.questions}
                | {_CATEGORY: rating.get("category", ""), _SECONDS: rating.get("seconds", "")}
                | ({_SYNTHETIC: "yes"} if example else {})
            )
        notes = [
            f"Reader {reader}, phase {phase}: {PHASES[phase]}.{' Synthetic ratings.' * bool(example)}",
            "Read from the top. A lesion's code opens its page. Type the time in seconds, and save as .xlsx.",
        ]
        choices = {**{title: list(own) for title, own in self.questions.items()}, _CATEGORY: CATEGORIES}
        links = {_LESION: [f"pages/{row[_LESION]}.html" for row in rows]}
        write_workbook(self.worksheet(phase, reader), notes, rows, choices, links)

    def ratings(self) -> pd.DataFrame:
        """One row for each reader, phase and lesion: `category`, `seconds`, `synthetic`, and a column a question."""
        rows, problems = [], []
        for phase in PHASES:
            places = {plain_name(lesion["codes"][phase]): at for at, lesion in enumerate(self.lesions)}
            for reader in self.readers:
                path, seen = self.worksheet(phase, reader), set()
                if not path.exists():
                    logger.warning(
                        "There is no phase%s/%s, so that reader counts as not having read.", phase, path.name
                    )
                    continue
                for number, cells in read_sheet(path, [_LESION, _CATEGORY, *self.questions]).records().items():
                    try:
                        at = places.get(plain_name(cells.get(plain_name(_LESION), "")))
                        if at is None or at in seen:
                            raise InputError("its lesion's code is repeated, or is not one of this phase.")
                        if plain_name(cells.get(plain_name(_READER)) or reader) != plain_name(reader):
                            raise InputError("it is another reader's. Put each worksheet back under its own name.")
                        seen.add(at)
                        rows.append({"reader": reader, "phase": phase, "lesion": at} | self._rating(cells))
                    except InputError as error:
                        problems.append(f"phase{phase}/{path.name} row {number}: {error}")
        refuse_all("Worksheets", problems)
        if not any(row["category"] for row in rows):
            raise InputError(
                "No worksheet has a BI-RADS category yet. To see an analysis, try: monai-breast readers example"
            )
        return pd.DataFrame(rows).astype({"seconds": float})

    def _rating(self, cells: Mapping[str, str]) -> dict[str, Any]:
        if missing := [title for title in (_CATEGORY, _SECONDS, *self.questions) if plain_name(title) not in cells]:
            raise InputError(f"the column {missing[0]!r} is missing. Put it back, even if it is empty.")
        category, seconds = cells[plain_name(_CATEGORY)], cells[plain_name(_SECONDS)]
        if category and (
            birads_category(category) not in CATEGORIES or len(re.findall(r"\d", category.removesuffix(".0"))) > 1
        ):
            raise InputError(f"BI-RADS {category!r} is none of {', '.join(CATEGORIES)}.")
        duration = re.fullmatch(r"(\d{1,5}(?:[.,]\d+)?) ?(?:s|sec|secs|seconds)?", seconds.lower())
        if seconds and not duration:
            raise InputError(f"Seconds {seconds!r} is not a number. Type 150, not 2:30, which Excel takes for hours.")
        rating = {
            "category": birads_category(category) or None,
            "seconds": float(duration[1].replace(",", ".")) if duration else None,
            "synthetic": bool(cells.get(plain_name(_SYNTHETIC))),
        }
        for title, choices in self.questions.items():
            answers = {"": None, "none": list(choices)[-1], "y": "yes", "n": "no"} | {
                plain_name(one): one for one in choices
            }
            rating[title] = answers.get(plain_name(typed := cells[plain_name(title)]), typed)
            if rating[title] not in (None, *choices):
                raise InputError(f"{title} {typed!r} is none of {', '.join(choices)}.")
        return rating
