"""The `monai-breast` command. Its modules import heavy libraries only when they run."""

import argparse
import sys
from collections.abc import Sequence

from monai_breast import __version__
from monai_breast.cli import (
    cdd_cesm,
    check,
    concepts,
    draft,
    export,
    index,
    path,
    phantoms,
    predict,
    preview,
    readers,
    report,
)
from monai_breast.errors import user_fault


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="monai-breast",
        description="Tools around the monai-breast bundles. Studies run through `python -m monai.bundle run`.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (path, phantoms, index, draft, cdd_cesm, concepts, check, preview, report, export, predict, readers):
        command = commands.add_parser(
            module.__name__.rpartition(".")[2].replace("_", "-"), help=module.__doc__, description=module.__doc__
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    options = parser.parse_args(arguments)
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
