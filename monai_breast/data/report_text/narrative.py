"""A structured report in sentences, and the check that another wording says the same."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from monai_breast.data.concepts import ConceptBank, concept_phrase, group_of
from monai_breast.data.report_text.extraction import extract
from monai_breast.data.report_text.terms import terms_of

# Words that add no finding. A narrative may use only these and the template's.
_NEUTRAL = (
    ", : a an the this that it its there is are was has have having and or nor with in on of at to as by x mri breast "
    "shows show showing demonstrates demonstrating displays exhibits reveals seen noted present identified observed "
    "located measures measuring size approximately characterized characterised followed pattern internal phase "
    "features findings appears also additionally while which corresponding corresponds assessed assessment assigned "
    "classified estimated risk likelihood model evidence overall well MASS MARGIN SHAPE ENHANCEMENT CURVE DELAYED "
    "SIGNAL "
)
_DENIALS = ("no", "without", "neither")
_IN_DENIALS = {
    ",",
    "or",
    "nor",
    "and",
    "evidence",
    "of",
    "is",
    "are",
    "seen",
    "noted",
    "identified",
    "observed",
    "SIGNAL",
}


def opening(side: str | None, size_mm: Sequence[int]) -> str:
    sides = " \N{MULTIPLICATION SIGN} ".join(map(str, size_mm))
    return f"{f'{side} breast' if side else 'breast'} lesion of {sides} mm".capitalize()


def compose(report: Mapping[str, Any], bank: ConceptBank) -> str:
    """The template. The lesion's page repeats it in its script."""
    present, absent = ([concept_phrase(one) for one in _stated(report, bank, state)] for state in (True, False))
    described = f" with {_listed(present, 'and')}." if present else "."
    denied = f" No {_listed(absent, 'or')}." if absent else ""
    assessed = f" Probability of malignancy {report['percent']:.1f}%. BI-RADS category {report['category']}."
    return opening(report["side"], report["size_mm"]) + described + denied + assessed


def discrepancy(narrative: str, report: Mapping[str, Any], bank: ConceptBank) -> str:
    """How a narrative differs from its report's data; empty if it does not."""
    template, read = compose(report, bank), extract(narrative, bank)
    expected = {concept: state for state in (True, False) for concept in _stated(report, bank, state)}
    allowed = {*_NEUTRAL.split(), *(term.name for term in terms_of(template)), *_DENIALS}
    category = rf"(?:category|bi-?rads)(?: is| of|:)? {re.escape(report['category'])}(?!\w)"
    stated = re.search(category, narrative, re.IGNORECASE)
    checks = {
        "its descriptors differ": (read.flag and expected) or read.findings != expected,
        "it denies something else": not _denies_only(
            narrative, [concept_phrase(c) for c in expected if not expected[c]]
        ),
        "its numbers differ": _numbers(narrative) != _numbers(template)
        or not re.search(rf"(?<![\d.]){report['percent']:.1f} ?%", narrative),
        "its category differs": not stated,
        "it omits the side": report["side"] and report["side"] not in narrative.lower(),
        "it says more than the data": any(term.name not in allowed for term in terms_of(narrative)),
    }
    return "; ".join(fault for fault, applies in checks.items() if applies)


def _stated(report: Mapping[str, Any], bank: ConceptBank, state: bool) -> list[str]:
    """That a shape is oval says enough about the other shapes."""
    concepts = (one["concept"] for one in report["descriptors"] if one["present"] is state)
    return [concept for concept in concepts if state or group_of(concept) not in bank.exclusive]


def _denies_only(narrative: str, absent: Sequence[str]) -> bool:
    """Whether each denial is followed, to the end of its sentence, by absent findings and nothing else."""
    theirs = {term.name for phrase in absent for term in terms_of(phrase)}
    for sentence in re.split(r"\.(?!\d)|[;!?]", narrative):
        names = [term.name for term in terms_of(sentence)]
        for rest in (set(names[at + 1 :]) for at, name in enumerate(names) if name in _DENIALS):
            if not rest & theirs or not rest <= {*theirs, *_IN_DENIALS, *_DENIALS}:
                return False
    return True


def _listed(phrases: Sequence[str], word: str) -> str:
    return f"{', '.join(phrases[:-1])} {word} {phrases[-1]}" if len(phrases) > 1 else phrases[0]


def _numbers(text: str) -> list[str]:
    return sorted(re.findall(r"(?<![\w.])\d+(?:\.\d+)?", text))
