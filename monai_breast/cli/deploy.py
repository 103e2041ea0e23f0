"""Run a model as a MONAI Deploy application on a DICOM study, or write what `monai-deploy package` needs."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from importlib.util import find_spec
from pathlib import Path

from monai_breast.cli.options import add_device_and_rules
from monai_breast.errors import InputError
from monai_breast.serving.model_source import local_model


def add_arguments(parser: ArgumentParser) -> None:
    steps = parser.add_subparsers(required=True, dest="step")
    running = steps.add_parser("run", help="score a DICOM study, and write DICOM results and JSON")
    packing = steps.add_parser("package", help="write the application, its model and its config")
    for step in (running, packing):
        step.add_argument("model", help="the folder that export wrote, a models:/ URI, or cem")
        step.add_argument("-o", "--output", type=Path, required=True, help="a new folder")
    running.add_argument("input", type=Path, help="a folder of DICOM files, in any nesting")
    running.add_argument("--box", type=Path, help="MRI: markups, a DICOM SEG or an SR, if it is not in that folder")
    running.add_argument(
        "--role", type=_role, action="append", default=[], metavar="NUMBER=ROLE", help="what a series is, by its number"
    )
    add_device_and_rules(running)


def run(options: Namespace) -> None:
    with local_model(options.model) as model:
        if options.step == "package":
            from monai_breast.serving.deploy.package import write_package

            print(write_package(model, options.output))
            return
        if not find_spec("holoscan"):
            raise InputError(
                """MONAI Deploy is not installed. On Linux, run in the project: pip install ".[deploy]\""""
            )
        from monai_breast.serving.deploy.app import run_job
        from monai_breast.serving.deploy.job import Job

        choices = {"box": options.box, "roles": dict(options.role), "device": options.device, "rules": options.rules}
        print(run_job(Job(model, options.input, **choices), options.output))


def _role(text: str) -> tuple[str, str]:
    number, _, role = text.partition("=")
    if not (number.isdecimal() and role):
        raise ArgumentTypeError(f"write NUMBER=ROLE, such as 7=recombined, not {text!r}")
    return str(int(number)), role.lower()
