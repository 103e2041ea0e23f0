"""Rounds of training on the boxes so far. Each is an ordinary study, and its export, in a folder of its own."""

import subprocess
import sys
from pathlib import Path

from monai_breast.data.files import write_json
from monai_breast.errors import InputError
from monai_breast.serving.export import export
from monai_breast.serving.label.worklist import Worklist
from monai_breast.study.arms import config_files


def trained_models(annotations: Path) -> list[Path]:
    """From the first round's."""
    return sorted(annotations.glob("rounds/[0-9][0-9][0-9]/model"))


def retrain(worklist: Worklist, max_epochs: int) -> Path:
    """Train on the lesions that have a box and a label, and return the model."""
    options, rounds = worklist.options, worklist.folder.root / "rounds"
    folder = rounds / f"{1 + max((int(one.name) for one in rounds.glob('[0-9][0-9][0-9]')), default=0):03d}"
    folder.mkdir(parents=True)
    worklist.write_manifest(folder / "manifest.csv")
    settings = {"device": options.device} | options.settings | {"columns": {}, "max_epochs": max_epochs}
    settings |= {"manifest": folder / "manifest.csv", "output_dir": folder / "study"}
    write_json(
        arguments := folder / "arguments.json", settings | {"config_file": config_files("cbm", options.overlays)}
    )
    # The annotator can read this process's output, and a study's messages may quote labels.
    with (folder / "log.txt").open("w") as log:
        command = [sys.executable, "-m", "monai.bundle", "run", "--args_file", str(arguments)]
        if subprocess.run(command, stdout=log, stderr=log).returncode:
            raise InputError(f"The study stopped. Its reason is at the end of {log.name}.")
    export(folder / "study", folder / "model", worklist.arm.name)
    return folder / "model"
