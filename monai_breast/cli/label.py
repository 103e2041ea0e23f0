"""Start a MONAI Label server on this machine, to draw the boxes of an MRI manifest's lesions."""

from argparse import ArgumentParser, Namespace
from contextlib import nullcontext
from pathlib import Path

from monai_breast.cli.options import add_device_and_rules, add_study_settings, early_faults, study_settings
from monai_breast.errors import InputError, refuse_all
from monai_breast.serving.model_source import local_model


def add_arguments(parser: ArgumentParser) -> None:
    job = parser.add_mutually_exclusive_group(required=True)
    job.add_argument("manifest", type=Path, nargs="?", help="one row a lesion; it needs no box, and is never changed")
    job.add_argument("--install", action="store_true", help="install MONAI Label, with pip")
    parser.add_argument("-o", "--output", type=Path, help="folder for the boxes (default: MANIFEST_annotations)")
    parser.add_argument("--model", help="an exported MRI model, or a models:/ URI")
    parser.add_argument("--port", type=int, default=8000, help="on 127.0.0.1 (default: 8000; 0 takes a free one)")
    parser.add_argument("--subtract", action="store_true", help="show the subtraction, not the phase after contrast")
    add_device_and_rules(parser)
    add_study_settings(parser)


def run(options: Namespace) -> None:
    from monai_breast.serving.label.installation import install, require_installed

    if options.install:
        install()
        return
    require_installed()
    if not 0 <= options.port < 2**16:
        raise InputError("--port is a number from 0 to 65535.")
    refuse_all(options.manifest.name, early_faults(options, "cbm", labelled=False, optional=("box",)))
    with local_model(options.model) if options.model else nullcontext() as model:
        from monai_breast.serving.label.options import LabelOptions
        from monai_breast.serving.label.server import serve

        chosen = LabelOptions(
            manifest=options.manifest.absolute(),
            folder=(options.output or options.manifest.with_name(f"{options.manifest.stem}_annotations")).absolute(),
            model=model and model.absolute(),
            overlays=options.config,
            settings=study_settings(options),
            **{name: getattr(options, name) for name in ("device", "rules", "subtract")},
        )
        serve(chosen, options.port)
