"""The sheet of extracted concepts, which a radiologist corrects and training reads."""

from collections.abc import Mapping
from pathlib import Path

from monai_breast.data.concepts import ConceptBank
from monai_breast.data.files import write_csv
from monai_breast.data.report_text.extraction import Extraction
from monai_breast.data.sheets import MAX_ROWS
from monai_breast.data.workbooks import write_workbook

_NOTES = (
    "Concepts that software extracted from reports. Correct each state against its report; add rows if needed.",
    "A row with a flag is not used for training. Check that it is about this lesion, then empty its flag.",
)


def write_concept_sheet(path: Path, extractions: Mapping[str, Extraction], bank: ConceptBank) -> None:
    """Excel or CSV, by its name. A lesion gets a row for each concept that any report of the cohort mentions."""
    used = {mention.concept for one in extractions.values() for mention in one.mentions}
    concepts = [concept for concept in bank.concepts if concept in used] or list(bank.concepts[:1])
    fits, rows = len(concepts) * len(extractions) < MAX_ROWS - 10, []
    for case_id, extraction in extractions.items():
        mentions = {mention.concept: mention for mention in extraction.mentions}
        for concept in concepts if fits else list(mentions) or concepts[:1]:
            one = mentions.get(concept)
            rows.append(
                {
                    "case_id": case_id,
                    "concept": concept,
                    "state": "unmentioned" if one is None else "present" if one.present else "absent",
                    "words": one.words if one else "",
                    "flag": extraction.flag if one or not mentions else "",
                    "sentence": one.sentence if one else "",
                }
            )
    if path.suffix.lower() == ".csv":
        write_csv(path, list(rows[0]), rows)
    else:
        write_workbook(path, _NOTES, rows, {"concept": bank.concepts, "state": ("present", "absent", "unmentioned")})
