"""From a report to the sentences that describe its images. Pathology, history and identifiers are left out."""

import re
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from monai_breast.data.sheets import read_text
from monai_breast.errors import InputError

MAX_REPORT_CHARACTERS = 100_000
_LONGEST_SENTENCE, _NARROWEST_PAGE = 1500, 30


def _pattern(*alternatives: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(alternatives)})\b", re.IGNORECASE)


_LABORATORY = (
    r"(?:histo|cyto)?patholog(?:y|ist)|histo(?:patho)?log\w*|cytolog\w*|immunohisto\w*|m[ai]croscop\w*|specimen"
)
_PATHOLOGY_HEADING = _pattern(_LABORATORY, r"patholog\w*|path|biopsy|core|gross|diagnosis|addendum")
_OTHER_HEADING = _pattern(
    "history|indications?|clinical|comparison|technique|protocol|prior|previous|reason|recommendations?|management",
    "extramammary|procedure|exam|examination",
)
_FINDINGS_HEADING = _pattern("findings?|report|results?|description|observations")
_MRI = _pattern("mri?|imaging")
_HEADING = re.compile(r"\W*([a-z][a-z0-9 /&()-]{1,40}?)\W*?(:|$)", re.IGNORECASE)
_RESULT = _pattern(
    _LABORATORY,
    r"pathologic(?:al)?(?:ly)? (?:exam|result|diagnos|confirm|report)\w*",
    r"at (?:surgery|excision)|grade (?:[123]|i{1,3})",
    r"(?:biopsy|biopsies|excision|resection|lumpectomy|mastectomy|surgery|fnac?)(?!.(?:clip|marker|site|bed"
    r"|scar|cavity|change|proven))(?: \w+){0,5}? (?:show|reveal|confirm|yield|demonstrat|found|result|return)\w*",
)
_PERSON = _pattern(
    r"(?:patient|name|mrn|dob|date(?: of \w+)?|born|accession|id|number|address|physician|radiologist)(?= ?:)",
    r"referr\w+(?= ?:)",
    r"(?:electronically )?(?:signed|dictated|reported|verified|approved) by|dr",
)
_ELSEWHERE = _pattern("liver|hepatic|lung|pulmonary|renal|kidney|thyroid|spleen")
_OPEN_END = re.compile(r"(?:[,:]|(?<![\w/])(?:no|not|or|nor|and|with|without|of|a|an|the|is|are))$", re.IGNORECASE)
_NEW_ITEM = re.compile(r"[-*\u2022]|\d+[.)]\s|[a-z][\w /-]{0,30}:(?!\d)", re.IGNORECASE)


def read_report(path: Path) -> str:
    if not path.is_file() or path.stat().st_size > 4 * MAX_REPORT_CHARACTERS:
        raise InputError(f"{path.name} is not a file, or is over the limit of {MAX_REPORT_CHARACTERS:,} characters.")
    if (text := read_text(path)) is None or text.startswith(("%PDF", "{\\rtf", "PK\3\4")):
        raise InputError(f"{path.name} is not plain text. Save the report as .txt, in UTF-8.")
    return text


def report_of(lesion: Mapping[str, Any]) -> str:
    """The text of a manifest's `report`."""
    return lesion["report"]["text"] if isinstance(lesion["report"], Mapping) else read_report(Path(lesion["report"]))


def imaging_sentences(text: str) -> list[str]:
    """Pathology has conclusions of its own, so after the findings only a heading that names MRI ends it."""
    if len(text) > MAX_REPORT_CHARACTERS:
        raise InputError(f"the report is over the limit of {MAX_REPORT_CHARACTERS:,} characters.")
    lines = [re.split(r"(?<!\d)\.|\.(?!\d)|[;$|!]", line) for line in _unwrapped(text)]
    headed = any(_FINDINGS_HEADING.search(_heading(sentence)) for line in lines for sentence in line)
    kept, skipping, begun = [], "", False
    for line in lines:
        # Without a heading for the findings, a line of history is taken to be all of it.
        if skipping in ("history", "result") and (line == [""] or not (headed or skipping == "result")):
            skipping = ""
        for sentence in line:
            skipping = _section(_heading(sentence), skipping, begun)
            if not skipping and not _ELSEWHERE.search(sentence):
                ends = [match.start() for match in (_RESULT.search(sentence), _PERSON.search(sentence)) if match]
                kept.append(sentence[: min(ends, default=None)].strip())
                begun = begun or bool(_FINDINGS_HEADING.search(_heading(sentence)) if headed else kept[-1])
                skipping = "result" if _RESULT.search(sentence) else ""
    return [part for sentence in kept for part in textwrap.wrap(sentence, _LONGEST_SENTENCE)]


def _heading(sentence: str) -> str:
    """A few words before a colon, or two on their own."""
    match = _HEADING.match(sentence)
    if not match or len(match[1].split()) > (5 if match[2] else 2):
        return ""
    named = _FINDINGS_HEADING.search(match[1]) or _PATHOLOGY_HEADING.search(match[1]) or _OTHER_HEADING.search(match[1])
    bare = named and not re.search("(?i)no |recommended|advised", match[1])
    return match[1] if match[2] or bare else ""


def _section(heading: str, skipping: str, begun: bool) -> str:
    """What is being skipped once this heading is read."""
    if not heading:
        return skipping
    if _PATHOLOGY_HEADING.search(heading):
        return "pathology" if begun or "report" in heading.lower() else "earlier pathology"
    if skipping == "pathology" or (skipping == "earlier pathology" and not _FINDINGS_HEADING.search(heading)):
        return "" if _MRI.search(heading) else skipping
    return "history" if _OTHER_HEADING.search(heading) else ""


def _unwrapped(text: str) -> Iterator[str]:
    """Lines that the page broke are joined again."""
    lines = [line.strip() for line in text.splitlines()]
    width, cased = max(map(len, lines), default=0), text not in (text.lower(), text.upper())
    joined, last = "", ""
    for line in lines:
        word = line.partition(" ")[0]
        full = (
            width >= _NARROWEST_PAGE and len(last) + 1 + len(word) > width and not re.match(r"(?i)no\b|there\b", line)
        )
        full = full and not (_NEW_ITEM.match(last) and len(last) < 1.5 * _NARROWEST_PAGE)  # a field of a form
        broken = _OPEN_END.search(last[-12:]) or full or (cased and word[:1].islower())
        if last and line and broken and not (_NEW_ITEM.match(line) or _PERSON.search(last) or _PERSON.match(line)):
            joined += f" {line}"
        else:
            yield joined
            joined = line
        last = line
    yield joined
