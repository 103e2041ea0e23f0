"""Find BI-RADS concepts in one report, or in a manifest's reports."""

import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from monai_breast.bundle_paths import bundle_path
from monai_breast.cli.options import add_columns, add_language_model, language_model
from monai_breast.data.outputs import require_new_file
from monai_breast.errors import InputError, refuse_all


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "source", type=Path, help="a report as plain text; or, with -o, a manifest with a report column"
    )
    parser.add_argument("-o", "--output", type=Path, help="a new .xlsx or .csv sheet, to correct and then train on")
    parser.add_argument("--concept-bank", type=Path, help="your own concepts, as in training")
    add_columns(parser)
    add_language_model(parser)


def run(options: Namespace) -> None:
    from monai_breast.data.concepts import ConceptBank, read_bank
    from monai_breast.data.report_text.extraction import extract
    from monai_breast.data.report_text.sentences import read_report
    from monai_breast.data.sheets import SHEET_ENDINGS

    bank = ConceptBank(**read_bank(options.concept_bank or bundle_path("cbm") / "configs" / "concepts.csv"))
    model = language_model(options)
    read = model.extract if model else extract
    if options.output:
        _write_sheet(options, bank, read)
    elif options.source.suffix.lower() in set(SHEET_ENDINGS) - {".txt"}:
        raise InputError("For a manifest, name the sheet to write: -o concepts.xlsx")
    else:
        extraction = read(read_report(options.source), bank)
        print(json.dumps(extraction.findings, indent=2))
        if extraction.flag:
            print(f"Flagged: {extraction.flag}.", file=sys.stderr)


def _write_sheet(options: Namespace, bank: Any, read: Callable[..., Any]) -> None:
    from monai_breast.data.concept_sheet import write_concept_sheet
    from monai_breast.data.layouts import LAYOUTS
    from monai_breast.data.manifest import read_manifest
    from monai_breast.data.report_text.extraction import Extraction
    from monai_breast.data.report_text.sentences import report_of
    from monai_breast.progress import progress

    require_new_file(options.output, ".xlsx", ".csv")
    others = {*LAYOUTS["cbm"].paths, *LAYOUTS["cbm"].options} - {"report"}
    cases = read_manifest(options.source, "cbm", columns=options.columns, labelled=False, skip=others).cases
    refuse_all(options.source.name, [problem for case in cases for problem in case.get("problems", ())])
    cases = sorted((case for case in cases if case["report"]), key=lambda case: case["rows"])
    if not (texts := [report_of(case) for case in cases]):
        raise InputError(f"{options.source.name} has no report in its 'report' column.")
    extractions: dict[str, Extraction] = {}
    for case, text in zip(progress(cases, "Reading reports"), texts, strict=True):
        try:
            extractions[case["case_id"]] = read(text, bank, shared=case["shares_report"])
        except InputError as error:  # an endpoint that has answered before need not cost the other reports
            if not extractions:
                raise
            extractions[case["case_id"]] = Extraction((), str(error))
    write_concept_sheet(options.output, extractions, bank)
    stated, flagged = (
        sum(len(one.mentions) for one in extractions.values()),
        sum(bool(one.flag) for one in extractions.values()),
    )
    print(f"{options.output}: {stated} concepts from {len(texts)} reports, of which {flagged} are flagged.")
