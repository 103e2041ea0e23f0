"""From a report to the sentences that describe its images. Pathology and history are never among them."""

import re
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from monai_breast.errors import InputError

MAX_REPORT_CHARACTERS = 100_000
_LONGEST_SENTENCE = 1500
_WRAPPED_FROM = 55  # a line this long may have been broken by the page
_PATHOLOGY = (
    r"(?:histo|cyto)?\s?patholog(?:y|ist)|histo(?:patho)?log\w*|cytolog\w*|immunohisto\w*|microscop\w*|macroscop\w*"
)
_SKIPPED_HEADING = re.compile(
    rf"\b(?:{_PATHOLOGY}|patholog\w*|path|biopsy|specimen|gross|diagnosis|history|indications?|clinical|comparison|technique"
    r"|protocol|prior|previous|reason)\b"
)
_IMAGING_HEADING = re.compile(r"\b(?:findings?|impression|conclusions?|mri?|imaging|opinion)\b")
_BREAST_HEADING = re.compile(r"(?:the )?(?:right|left|both)(?: breasts?)?|(?:lesion|mass) ?\d?|breasts?|axillae?")
_HEADING = re.compile(r"\W*([a-z][a-z0-9 /&()-]{1,40}?)\W*?(:|$)", re.IGNORECASE)
_RESULT = re.compile(
    rf"\b(?:{_PATHOLOGY}|specimen|pathologic(?:al)?(?:ly)? (?:exam|result|diagnos|confirm|report)\w*"
    r"|(?:biopsy|biopsies|excision|resection|lumpectomy|mastectomy|surgery|fnac?)\b[^.]{0,50}?"
    r"\b(?:show|reveal|confirm|yield|demonstrat|found|result|return)\w*)\b",
    re.IGNORECASE,
)
_OPEN_END = re.compile(r"(?:[,:]|\b(?:no|not|or|nor|and|with|without|of|a|an|the|is|are))\s*$", re.IGNORECASE)
_NEW_ITEM = re.compile(r"\s*(?:[-*\u2022]|\d+[.)]\s|[\w /-]{1,30}:|no\b|there\b)", re.IGNORECASE)


def read_report(path: Path) -> str:
    if not path.is_file() or path.stat().st_size > 4 * MAX_REPORT_CHARACTERS:
        raise InputError(f"{path.name} is not a file, or is over the limit of {MAX_REPORT_CHARACTERS:,} characters.")
    text = from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if text is None or "\0" in str(text) or str(text).startswith(("%PDF", "{\\rtf", "PK\3\4")):
        raise InputError(f"{path.name} is not plain text. Save the report as .txt.")
    return str(text)


def report_of(lesion: Mapping[str, Any]) -> str:
    """The text of a manifest's `report`."""
    return lesion["report"]["text"] if isinstance(lesion["report"], Mapping) else read_report(Path(lesion["report"]))


def imaging_sentences(text: str) -> list[str]:
    """Without the sections on pathology, history and technique, and without any sentence's part that gives a result."""
    if len(text) > MAX_REPORT_CHARACTERS:
        raise InputError(f"the report is over the limit of {MAX_REPORT_CHARACTERS:,} characters.")
    sentences, skipping = [], ""
    for paragraph in re.split(r"\n\s*\n", text.replace("\r\n", "\n").replace("\r", "\n")):
        # Reports often start their findings without a heading. Pathology goes on until one comes.
        skipping = skipping if skipping == "pathology" else ""
        for line in _lines(paragraph):
            skipping = "" if skipping == "line" else skipping
            for sentence in re.split(r"(?<!\d)\.|\.(?!\d)|[;$|!]", line):
                skipping = _section(sentence, skipping)
                if skipping:
                    continue
                result = _RESULT.search(sentence)
                sentences.append(sentence[: result.start() if result else None].strip())
                skipping = "line" if result else ""  # the next sentences may go on with the result
    return [part for sentence in sentences for part in textwrap.wrap(sentence, _LONGEST_SENTENCE)]


def _section(sentence: str, skipping: str) -> str:
    """What is being skipped once this sentence's heading, if it has one, is read."""
    match = _HEADING.match(sentence)
    heading = match[1].lower() if match and len(match[1].split()) <= (5 if match[2] else 2) else ""
    if _SKIPPED_HEADING.search(heading) and match and (match[2] or not re.search("no |recommend|advis", heading)):
        return "pathology" if re.search("path|hist[io](?!r)|cyto|biops|specim|gross|scop|diagn", heading) else "other"
    resumes = _IMAGING_HEADING.search(heading) or (skipping != "pathology" and _BREAST_HEADING.fullmatch(heading))
    if resumes or (skipping != "pathology" and re.match(r"\W*(?:on |the |breast )*mri?\b", sentence, re.IGNORECASE)):
        return ""
    return skipping


def _lines(paragraph: str) -> Iterator[str]:
    """Lines that the page broke are joined again."""
    joined, last = "", ""
    for line in paragraph.split("\n"):
        broken = _OPEN_END.search(last[-12:]) or len(last) >= _WRAPPED_FROM
        if broken and not _NEW_ITEM.match(line):
            joined += f" {line}"
        else:
            yield joined
            joined = line
        last = line.strip()
    yield joined
