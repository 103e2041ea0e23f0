"""The `monai-breast` command. Its modules import heavy libraries only when they run."""

import argparse
import sys
import warnings
from collections.abc import Sequence

from monai_breast import __version__
from monai_breast.cli import (
    cdd_cesm,
    check,
    concepts,
    deploy,
    draft,
    export,
    index,
    label,
    path,
    phantoms,
    predict,
    preview,
    readers,
    register,
    report,
)
from monai_breast.errors import user_fault

_BEFORE_A_STUDY = (path, phantoms, index, draft, cdd_cesm, label, concepts, check, preview)
_AFTER_A_STUDY = (report, export, predict, readers, register, deploy)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="monai-breast",
        description="Tools around the monai-breast bundles. Studies run through `python -m monai.bundle run`.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (*_BEFORE_A_STUDY, *_AFTER_A_STUDY):
        command = commands.add_parser(
            module.__name__.rpartition(".")[2].replace("_", "-"), help=module.__doc__, description=module.__doc__
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    options = parser.parse_args(arguments)
    # MONAI imports Holoscan wherever that is installed. Our operators need no deep stack.
    warnings.filterwarnings("ignore", "Current stack size")
    try:
        options.run(options)
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        cause = user_fault(error)
        if cause is None:
            raise
        print(f"Error: {cause}", file=sys.stderr)
        return 1
    return 0
