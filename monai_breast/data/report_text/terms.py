"""From a sentence to the lexicon's terms, with misspellings corrected."""

import re
from dataclasses import dataclass
from functools import lru_cache

from rapidfuzz import process
from rapidfuzz.distance import OSA

from monai_breast.data.report_text.lexicon import DIAGNOSES, PLAIN_WORDS, TERMS
from monai_breast.data.report_text.phrases import PRESENT

_VOCABULARY = sorted({word for phrase in TERMS for word in phrase}.union(PLAIN_WORDS.split()))
_NAMES = {*TERMS.values(), *re.findall(r"[a-z]{6,}", " ".join(PRESENT.values()))}
_DATES_AND_NUMBERS = r"\b\d{1,4}[/.-]\d{1,2}[/.-]\d{1,4}\b|\w*\d{4,}\w*"
_LONGEST = max(map(len, TERMS))


@dataclass(frozen=True)
class Term:
    """A term or any other word, and where it stands in its sentence."""

    name: str
    start: int
    end: int

    @property
    def known(self) -> bool:
        return self.name in _NAMES


def terms_of(sentence: str) -> list[Term]:
    found = list(re.finditer(r"[^\W_]+|[,:?\u2610]|\(-\)|\[ ?\]", sentence))
    words, terms, at = [_corrected(match[0].casefold()) for match in found], [], 0
    while at < len(words):
        length = next(
            (n for n in range(min(_LONGEST, len(words) - at), 1, -1) if tuple(words[at : at + n]) in TERMS), 1
        )
        names = TERMS.get(tuple(words[at : at + length]), words[at]).split()
        terms += [Term(name, found[at].start(), found[at + length - 1].end()) for name in names]
        at += length
    return terms


def without_diagnoses(sentence: str) -> str:
    """Without any word that gives away the outcome or the verdict, and without dates and long numbers."""
    return " ".join(re.sub(f"{DIAGNOSES}|{_DATES_AND_NUMBERS}", " ", sentence, flags=re.IGNORECASE).split())


@lru_cache(50_000)
def _corrected(word: str) -> str:
    """One slip is forgiven from six letters, and two from ten. Never in the first: prefixes reverse meanings."""
    if len(word) < 6 or word in _VOCABULARY:
        return word
    own = [known for known in _VOCABULARY if known[0] == word[0] and len(known) >= 6]
    near = process.extract(word, own, scorer=OSA.distance, score_cutoff=1 + (len(word) >= 10))
    best = [known for known, distance, _ in near if distance == near[0][1]]
    return best[0] if len({TERMS.get((known,), known) for known in best}) == 1 else word
