"""python -m tests.faults JOB SOURCE FOLDER

Interrupts a job again and again, by a full disk and by kills, and checks what is left each time. The job is forked
from this process, which saves importing MONAI for each try.
"""

import gc
import json
import multiprocessing
import random
import resource
import shutil
import sys
import time
from itertools import count
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import torch

from monai_breast.data.boxes import Box, as_markups, markups_boxes
from monai_breast.data.manifest import read_manifest
from monai_breast.errors import exit_on_input_error
from monai_breast.serving.export import export
from monai_breast.serving.label.options import LabelOptions
from monai_breast.serving.label.worklist import Worklist
from monai_breast.serving.predictor import Predictor
from tests.mri_files import BOX
from tests.studies import run_small

KILLS = 20
READERS = {
    ".json": lambda path: json.loads(path.read_bytes()),
    ".pt": torch.load,
    ".npz": lambda path: dict(np.load(path)),
    ".csv": lambda path: path.read_bytes()[-1:] == b"\n" and len(pd.read_csv(path).columns),
    ".html": lambda path: path.read_text().rstrip().endswith("</html>"),
    ".jpg": lambda path: path.read_bytes().endswith(b"\xff\xd9"),
    ".png": lambda path: cv2.imread(str(path)) is not None,
}


class Study:
    def __init__(self, manifest):
        self.manifest = manifest

    def run(self, folder):
        run_small(self.manifest, folder, max_epochs=2)

    def finished(self, folder):
        return False  # a finished study may be run again

    def result(self, folder):
        return [(folder / name).read_bytes() for name in ("predictions.csv", "metrics.json")]


class Export:
    def __init__(self, study):
        self.study = study

    def run(self, folder):
        export(self.study, folder)

    def finished(self, folder):
        return folder.exists()

    def result(self, folder):
        return Predictor(folder).record


class Submission:
    def __init__(self, manifest):
        self.manifest, self.box = manifest, manifest.with_name("box.json")
        self.box.write_text(json.dumps(as_markups(Box.from_millimetres(BOX), "lesion")))

    def opened(self, folder):
        unused = dict.fromkeys(("model", "rules")) | {
            "overlays": [],
            "settings": {},
            "device": "cpu",
            "subtract": False,
        }
        worklist = Worklist(LabelOptions(manifest=self.manifest, folder=folder, **unused))
        worklist.folder.claim()
        return worklist

    def run(self, folder):
        worklist = self.opened(folder)
        for _ in range(10):  # so that most kills fall in a submission
            worklist.submit("x", self.box, "")

    def finished(self, folder):
        return False

    def result(self, folder):
        (case,) = read_manifest(folder / "manifest.csv", "cbm", labelled=False).cases
        revisions = self.opened(folder).folder.revisions("x")
        assert case["box"] == str(revisions[-1])
        return {tuple(markups_boxes(path)[0].centre) for path in revisions}


def attempt(job, folder, seconds=None, most_bytes=resource.RLIM_INFINITY):
    """The exit status, which is 0, -9 after a kill, or 3 after a message without a traceback."""

    def child():
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))
        try:
            with exit_on_input_error():
                job.run(folder)
        except SystemExit as message:
            print(message, file=sys.stderr)
            sys.exit(3 if "disk" in str(message) else 1)

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(seconds)
    process.kill()
    process.join()
    for path in folder.rglob("[!.]*"):
        if path.suffix in READERS:
            read = READERS[path.suffix](path)
            assert read is not False, path
    return process.exitcode


def carries_on(job, folder, expected):
    assert job.finished(folder) or attempt(job, folder) == 0
    assert job.result(folder) == expected
    shutil.rmtree(folder)


def main(name, source, root):
    job, folder = {"study": Study, "export": Export, "submission": Submission}[name](Path(source)), Path(root, "broken")
    job.run(Path(root, "warm"))
    gc.freeze()
    start = time.perf_counter()
    assert attempt(job, Path(root, "whole")) == 0
    seconds, expected, draws = time.perf_counter() - start, job.result(Path(root, "whole")), random.Random(0)
    largest = max(path.stat().st_size for path in Path(root, "whole").rglob("*.*"))
    for most_bytes in (0, largest // 100, largest // 8, largest // 2):
        assert attempt(job, folder, most_bytes=most_bytes) == 3
    carries_on(job, folder, expected)
    kills = 0
    for tries in count(1):
        status = attempt(job, folder, draws.uniform(0, seconds))
        assert status in (0, -9)
        kills += status == -9
        if status == 0 or job.finished(folder) or kills == KILLS or tries % 10 == 0:
            carries_on(job, folder, expected)
        if kills == KILLS:
            return


if __name__ == "__main__":
    main(*sys.argv[1:])
