"""Which concepts a report states or denies, and in which words."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from monai_breast.data.concepts import ConceptBank, concept_phrase, group_of
from monai_breast.data.report_text.grammar import Sentence
from monai_breast.data.report_text.lexicon import ADJECTIVES, MORE_SPECIFIC
from monai_breast.data.report_text.phrases import ABSENT, PRESENT
from monai_breast.data.report_text.sentences import imaging_sentences
from monai_breast.data.report_text.terms import terms_of

SEVERAL = "describes several lesions"
_BUILT_IN = {*PRESENT, *(concept for by_noun in ADJECTIVES.values() for concept in by_noun.values())}
_OF_THE_MASS = ("shape", "margin")
_OF_THE_LESION = (*_OF_THE_MASS, "signal", "enhancement", "initial", "delayed")
_SEVERAL = (
    r"MASSES(?! :|(?: \S+){0,8} BACKGROUND)|multifocal|multicentric"
    r"|(?:another|second|third|additional|further|separate|other) (?:\S+ ){0,8}?MASS"
    r"|MASS (?:2|ii)(?! \d| mm| cm| x)|MASS (?:\S+ ){0,12}?and an? (?:\S+ ){0,8}?MASS"
)
Candidate = tuple[str, bool, int, int, int]  # concept, state, its deciding term, and the first and last of its words


@dataclass(frozen=True)
class Mention:
    """A concept's state, with the words that give it and the sentence that they stand in."""

    concept: str
    present: bool
    words: str
    sentence: str


@dataclass(frozen=True)
class Extraction:
    """The concepts of one report. With a `flag`, they may not all be of one lesion."""

    mentions: tuple[Mention, ...]
    flag: str = ""

    @property
    def findings(self) -> dict[str, bool]:
        return {mention.concept: mention.present for mention in self.mentions}


def extract(text: str, bank: ConceptBank, *, shared: bool = False) -> Extraction:
    """What the report only suspects counts as unmentioned. One that several lesions have `shared` is flagged."""
    own = {one: _own_pattern(one, bank) for one in bank.concepts if one in bank.words or one not in _BUILT_IN}
    sentences: list[Sentence] = []
    for raw in imaging_sentences(text):
        sentences.append(Sentence(raw, sentences[-1].next_subject() if sentences else "MASS"))
    mentions = (mention for sentence in sentences for mention in _mentions(sentence, own))
    return settled(mentions, bank, several=shared or _several_lesions(sentences))


def settled(mentions: Iterable[Mention], bank: ConceptBank, *, several: bool) -> Extraction:
    """One mention a concept, in the bank's order. Mentions that contradict each other are dropped, and flagged."""
    first: dict[tuple[str, bool], Mention] = {}
    for mention in mentions:
        first.setdefault((mention.concept, mention.present), mention)
    for specific, general in MORE_SPECIFIC:
        one, other = first.get((specific, True)), first.get((general, True))
        if one and other and sum(term.name.startswith("MASS") for term in terms_of(other.sentence)) <= 1:
            del first[general, True]
    kept, conflicts = [], []
    for concept in bank.concepts:
        yes, no = first.get((concept, True)), first.get((concept, False))
        if yes and any((rival, True) in first for rival in bank.rivals(concept)):
            conflicts.append(group_of(concept))
        elif yes and no and group_of(concept) in _OF_THE_LESION:
            conflicts.append(concept)
        elif stated := yes or no:  # skin or nodes that are abnormal on one side are often called normal on the other
            kept.append(stated)
    flags = [SEVERAL] * several + [f"contradicts itself on {name}" for name in dict.fromkeys(conflicts)]
    return Extraction(tuple(kept), "; ".join(flags) or "states no concept" * (not kept))


def _own_pattern(concept: str, bank: ConceptBank) -> str:
    phrases = (*bank.words.get(concept, ()), concept_phrase(concept))
    return "|".join(re.escape(" ".join(term.name for term in terms_of(phrase))) for phrase in phrases)


def _mentions(sentence: Sentence, own: Mapping[str, str]) -> Iterator[Mention]:
    for concept, present, at, first, last in (*_adjectives(sentence), *_phrases(sentence, own)):
        group = group_of(concept)
        denial = sentence.denial(at, at if group in _OF_THE_MASS else last, in_lists=group not in _OF_THE_LESION)
        if not sentence.hedges(at) and (present or not denial):  # "not hypointense" says nothing
            words = sentence.words(first, last, *(denial or ()))
            yield Mention(concept, present and not denial, words, " ".join(sentence.raw.split()))


def _phrases(sentence: Sentence, own: Mapping[str, str]) -> Iterator[Candidate]:
    for present, patterns in ((True, PRESENT), (False, ABSENT), (True, own)):
        for concept, pattern in patterns.items():
            for first, last in sentence.find(pattern):
                if group_of(concept) not in _OF_THE_LESION or sentence.subject(first, last) in ("MASS", "NONMASS"):
                    yield concept, present, last, first, last


def _adjectives(sentence: Sentence) -> Iterator[Candidate]:
    for at, name in enumerate(sentence.names):
        diagnosis = re.match(r"(?i)lobular (?:carcinoma|cancer|neoplas)", sentence.raw[sentence.terms[at].start :])
        if name not in ADJECTIVES or diagnosis or (subject := sentence.subject(at, at)) not in ("MASS", "NONMASS"):
            continue
        by_noun = ADJECTIVES[name]
        for place in sentence.nouns(at, by_noun):
            noun = subject if place is None else sentence.names[place].removesuffix("ES")
            concept = (noun == "ENHANCEMENT" and subject == "NONMASS" and by_noun.get(subject)) or by_noun.get(noun)
            if concept and (subject == "MASS" or group_of(concept) not in _OF_THE_MASS):
                other = at if place is None else place
                yield concept, True, at, min(at, other), max(at, other)


def _several_lesions(sentences: Sequence[Sentence]) -> bool:
    """By their number, or by lesions in both breasts, of both kinds, or at different hours of the clock."""
    sides, kinds, hours, side = set(), set(), set(), ""
    for sentence in sentences:
        named = {"left", "right"}.intersection(sentence.names)
        side = side if not named else named.pop() if len(named) == 1 else ""
        if lesions := {kind for kind in ("MASS", "NONMASS") if sentence.affirms(kind)}:
            sides.add(side)
            kinds |= lesions
            hours.update(re.findall(r"(\d+) (?:o ?clock|: [03]0 )", sentence.line)[:1])
    return max(len(sides - {""}), len(kinds), len(hours)) > 1 or any(one.affirms(_SEVERAL) for one in sentences)
