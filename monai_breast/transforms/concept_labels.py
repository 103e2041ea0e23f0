"""A lesion's or a mammogram's concept labels, from all that is known about it."""

from collections.abc import Mapping
from typing import Any

from monai_breast.data.case_rows import only_entry
from monai_breast.data.concepts import ConceptBank
from monai_breast.data.findings import read_findings
from monai_breast.data.lesion_cells import KINETICS
from monai_breast.data.report_text.extraction import extract
from monai_breast.data.report_text.sentences import report_of
from monai_breast.transforms.lesion_steps import LesionTransform


class LabelConceptsd(LesionTransform):
    """Add `concept_labels` from the kinetics, then `concepts`, then `corrections`; and `concept_corrections` alone.

    Each is a list in the bank's order, with 1, 0, or -1 for unknown. A lesion without `concepts` takes them from its
    `report`, unless that is flagged. The report itself is dropped.
    """

    def __init__(self, bank: Mapping[str, Any]) -> None:
        self.bank = ConceptBank(**bank)

    def change(self, lesion: dict[str, Any]) -> None:
        measured = (f"{part}.{lesion.get(f'tic_{part}')}" for part in KINETICS)
        kinetics = {concept: True for concept in measured if concept in self.bank.concepts}
        if lesion.get("report") and lesion.get("concepts") is None:
            extraction = extract(report_of(lesion), self.bank, shared=lesion.get("shares_report", False))
            lesion["image_flagged" if extraction.flag else "image_extracted"] = True
            lesion["concepts"] = None if extraction.flag else extraction.findings
        for private in ("report", "comment"):
            lesion.pop(private, None)
        labels, corrections = (
            read_findings(only_entry(lesion.pop(name, None)) or {}, lesion.get("case_id"))
            for name in ("concepts", "corrections")
        )
        lesion["concept_labels"] = self.bank.encode(kinetics, labels, corrections)
        lesion["concept_corrections"] = self.bank.encode(corrections)
