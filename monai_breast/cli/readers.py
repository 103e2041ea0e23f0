"""Write the worksheets of a two-phase MRI reader study, and analyse them."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from monai_breast.cli.options import add_scoring


def add_arguments(parser: ArgumentParser) -> None:
    steps = parser.add_subparsers(dest="step", required=True, metavar="STEP")
    write = steps.add_parser("worksheets", help="write blinded, shuffled worksheets and pages for both phases")
    write.add_argument("model", type=Path, help="the folder that export wrote")
    write.add_argument("manifest", type=Path, help="labelled lesions; if some are external, only those are read")
    write.add_argument("-o", "--output", type=Path, required=True, help="a new folder")
    write.add_argument(
        "--readers", nargs="+", required=True, metavar="NAME:YEARS", help="each with years of experience"
    )
    write.add_argument("--labels", type=json.loads, help="your label words, as in training")
    write.add_argument("--concept-sheet", type=Path, help="the true concepts, as in training")
    write.add_argument("--seed", type=int, help="of the codes and orders; by default they cannot be reproduced")
    add_scoring(write)
    example = steps.add_parser("example", help="copy a study, and fill the copy with synthetic ratings")
    example.add_argument("study", type=Path, help="the folder that worksheets wrote")
    example.add_argument("-o", "--output", type=Path, required=True, help="a new folder")
    analyse = steps.add_parser("analyse", aliases=["analyze"], help="write report.html and results.json")
    analyse.add_argument("study", type=Path, help="the folder, with its worksheets filled in")
    analyse.add_argument("--experienced-from", type=float, default=5, metavar="YEARS", help="5 by default")


def run(options: Namespace) -> None:
    from monai_breast.data.reader_study import ReaderStudy, parse_readers

    if options.step == "worksheets":
        readers = parse_readers(options.readers)  # a wrong name fails before the slow imports
        from monai_breast.serving.reader_worksheets import write_reader_study

        names = ("columns", "labels", "concept_sheet", "rules", "device", "seed")
        print(
            write_reader_study(
                options.model, options.manifest, options.output, readers, **{n: getattr(options, n) for n in names}
            )
        )
    elif options.step == "example":
        from monai_breast.phantoms.ratings import write_example

        write_example(ReaderStudy.open(options.study), options.output)
        print(f"{options.output}: synthetic ratings.")
    else:
        from monai_breast.reports.reader_report import write_reader_report

        print(write_reader_report(ReaderStudy.open(options.study), options.experienced_from))
