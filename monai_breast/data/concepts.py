"""The concept bank: the BI-RADS descriptors through which the MRI model decides."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from monai_breast.data.sheets import plain_name, read_sheet
from monai_breast.errors import InputError, refuse_all, suggest

UNKNOWN = -1  # beside 1 for present and 0 for absent
INPUTS = ("ce", "t2", "dwi", "adc", "tic")
MAX_CONCEPTS = 500
_ID = re.compile(r"[a-z][a-z0-9_]{0,39}\.[a-z0-9][a-z0-9_]{0,59}")
_YES, _NO = ("yes", "true", "1"), ("", "no", "false", "0")
_PHRASES = {
    **{group: f"{{}} {group}" for group in ("shape", "margin", "enhancement")},
    **dict.fromkeys(("distribution", "pattern"), "{} non-mass enhancement"),
    "non_enhancing": "non-enhancing {}",
    "initial": "{} initial enhancement",
    "delayed": "{} kinetics",
}
_IRREGULAR_PHRASES = {
    "enhancement.dark_internal_septations": "dark internal septations",
    "distribution.multiple_regions": "multiple regions of non-mass enhancement",
    "non_enhancing.ductal_high_t1_signal": "ductal high T1 signal",
    "non_enhancing.cyst": "cyst",
    "fat_containing.normal_lymph_node": "normal intramammary lymph node",
    "fat_containing.abnormal_lymph_node": "abnormal intramammary lymph node",
}


def group_of(concept: str) -> str:
    return concept.partition(".")[0]


def concept_title(concept: str) -> str:
    """`signal.t2_hyperintensity` is "Signal: T2 hyperintensity"."""
    words = re.sub(r"^(initial|delayed)\b", r"\1 kinetics", concept)
    words = words.replace(".", ": ").replace("non_", "non-").replace("_", " ").capitalize()
    return re.sub(r"\bt[12]\b", lambda match: match[0].upper(), words)


def concept_phrase(concept: str) -> str:
    """As a report's sentence has it: `shape.oval` is "oval shape"."""
    group, name = concept.split(".")
    words = _IRREGULAR_PHRASES.get(concept) or _PHRASES.get(group, "{}").format(name.replace("_", " "))
    return re.sub(r"\bt[12]\b", lambda match: match[0].upper(), words)


@dataclass(frozen=True)
class ConceptBank:
    """What a model can say about a lesion.

    Attributes:
        concepts: Their ids, in order.
        exclusive: The groups of which a lesion has one concept at most.
        needs: For some concepts, the inputs of which a lesion needs one to show it.
        words: For some concepts, phrases that state it in a report, beside the built-in ones.
    """

    concepts: Sequence[str]
    exclusive: Sequence[str]
    needs: Mapping[str, Sequence[str]] = field(default_factory=dict)
    words: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def rivals(self, concept: str) -> list[str]:
        group = group_of(concept)
        return [one for one in self.concepts if group in self.exclusive and group_of(one) == group and one != concept]

    def visible(self, inputs: Collection[str]) -> np.ndarray:
        """Which concepts can be read from the images among these inputs. Any other would be a guess."""
        images = set(inputs) - {"tic"}
        return np.array([bool(images.intersection(self.needs.get(concept, INPUTS))) for concept in self.concepts])

    def calls(self, probabilities: np.ndarray) -> np.ndarray:
        """Whether each concept, along the last axis, is likelier than its rivals and than none of them."""
        calls = np.zeros(probabilities.shape, dtype=bool)
        for at, concept in enumerate(self.concepts):
            group = sorted(map(self.concepts.index, (concept, *self.rivals(concept))))
            own = probabilities[..., group]
            calls[..., at] = (own.argmax(axis=-1) == group.index(at)) & (own.max(axis=-1) > 1 - own.sum(axis=-1))
        return calls

    def encode(self, *layers: Mapping[str, bool]) -> list[int]:
        """1, 0 or `UNKNOWN` for each concept. A present one rules out its rivals, and a later layer wins."""
        states: dict[str, int] = {}
        for findings in layers:
            for concept, present in findings.items():
                if concept not in self.concepts:
                    raise InputError(f"{concept!r} is not in the concept bank. {suggest(concept, self.concepts)}")
                rivals = self.rivals(concept)
                if present and (both := [rival for rival in rivals if findings.get(rival)]):
                    raise InputError(f"{concept} and {both[0]} exclude each other. Keep one.")
                if present or states.get(concept) == 1:  # its rivals were absent only because it was present
                    states |= {rival: 0 if present else UNKNOWN for rival in rivals if rival not in findings}
                states[concept] = int(present)
        return [states.get(concept, UNKNOWN) for concept in self.concepts]


def read_bank(path: str | Path) -> dict[str, Any]:
    """A sheet of `concept`, `exclusive` and perhaps `needs` and `words`, as the arguments of a `ConceptBank`."""
    path = Path(path)
    records = read_sheet(path, ("concept", "exclusive")).records()
    if not 0 < len(records) <= MAX_CONCEPTS or not {"concept", "exclusive"} <= next(iter(records.values())).keys():
        raise InputError(f"{path.name} needs the columns 'concept' and 'exclusive', and 1 to {MAX_CONCEPTS} rows.")
    ids = {row: record["concept"].lower() for row, record in records.items()}
    marks = {row: plain_name(record["exclusive"]) for row, record in records.items()}
    exclusive = list(dict.fromkeys(group_of(ids[row]) for row in ids if marks[row] in _YES))
    needs = {ids[row]: re.findall(r"\w+", record.get("needs", "").lower()) for row, record in records.items()}
    words = {ids[row]: _phrases(record.get("words", "")) for row, record in records.items()}
    uses, problems = Counter(ids.values()), []
    for row, concept in ids.items():
        faults = {
            "is not an id such as shape.oval, of letters, digits and '_'.": not _ID.fullmatch(concept),
            "is listed twice.": uses[concept] > 1,
            "needs yes or no under 'exclusive'.": marks[row] not in _YES + _NO,
            f"needs something other than {', '.join(INPUTS)}.": not set(needs[concept]) <= set(INPUTS),
            "is not exclusive, but others of its group are.": marks[row] in _NO and group_of(concept) in exclusive,
        }
        problems += [f"row {row}: {concept!r} {fault}" for fault, applies in faults.items() if applies]
    refuse_all(path.name, problems)
    optional = {"needs": needs, "words": words}
    filled = {name: {concept: own for concept, own in cells.items() if own} for name, cells in optional.items()}
    return {"concepts": list(ids.values()), "exclusive": exclusive, **filled}


def _phrases(cell: str) -> list[str]:
    """Letters and digits alone, so that a config can hold them as text."""
    return [phrase for part in re.split("[;|,]", cell.lower()) if (phrase := " ".join(re.findall(r"[^\W_]+", part)))]
