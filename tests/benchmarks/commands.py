"""python -m tests.benchmarks.commands FOLDER SCALE BUNDLE [COMMAND ...]

Seconds and peak memory of whole commands, on a cohort of SCALE times the paper's. A study has two folds of one epoch.
"""

import os
import shutil
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path

from monai_breast.bundle_paths import bundle_path
from tests.benchmarks.cohorts import PAPER_CASES, write_cohort
from tests.servers import COMMAND, labelling


def timed(name, command, folder):
    start = time.perf_counter()
    with (folder / f"{name}.log").open("w") as log:
        process = subprocess.Popen(list(map(str, command)), cwd=folder, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
    failed = f", and failed: see {log.name}" * bool(status)
    seconds = f"{time.perf_counter() - start:.1f} s ({usage.ru_utime + usage.ru_stime:.1f} s on the processor)"
    print(f"{folder.name} {name}: {seconds}, {usage.ru_maxrss / 2**20:.1f} GB{failed}", flush=True)


def time_label(manifest, folder):
    """Every lesion has a box already, so each Submit rewrites a manifest of them all."""
    marks = [("", time.perf_counter())]
    with labelling(manifest, "-o", folder / "label") as client:
        marks.append(("start", time.perf_counter()))
        client.info()
        marks.append(("info", time.perf_counter()))
        case_id = client.next_sample("random", {})["id"]
        marks.append(("next", time.perf_counter()))
        box, _ = client.infer("lesion_box", case_id, {"propose_again": True})
        marks.append(("propose", time.perf_counter()))
        client.save_label(case_id, box)
        marks.append(("submit", time.perf_counter()))
    print(
        folder.name, "label:", ", ".join(f"{name} {end - start:.2f} s" for (_, start), (name, end) in pairwise(marks))
    )


def main(root, scale, bundle, *names):
    cases = max(24, round(PAPER_CASES[bundle] * float(scale)))
    manifest, folder = write_cohort(bundle, Path(root, bundle).resolve(), cases), Path(root, f"{bundle}_{cases}")
    folder.mkdir(exist_ok=True)
    settings = {"fold_count": 2} | {"cbm": {"register": False}}.get(bundle, {})
    options = [f"--set={name}={value}" for name, value in settings.items()]
    study = [sys.executable, "-m", "monai.bundle", "run", "--config_file", bundle_path(bundle) / "configs/train.json"]
    study += [f"--{name}={value}" for name, value in (settings | {"manifest": manifest, "max_epochs": 1}).items()]
    # Among hundreds of CT phantoms, a few are alike enough to pass for copies.
    study += ["--exclusions=check/suggested_exclusions.csv"] * (bundle == "baa_mil")
    commands = {
        "check": [*COMMAND, "check", bundle, manifest, *options, "-o", "check"],
        "preview": [*COMMAND, "preview", bundle, manifest, *options, "-o", "preview"],
        "study": [*study, "--output_dir", "study"],
        "report": [*COMMAND, "report", "study"],
        "export": [*COMMAND, "export", "study", "-o", "export"],
        "predict": [*COMMAND, "predict", "export", manifest, "-o", "predict"],
        "register": [*COMMAND, "register", "export", "--name", bundle],
    }
    for name in names or [*commands, *["label"] * (bundle == "cbm")]:
        shutil.rmtree(folder / name, ignore_errors=True)
        if name == "label":
            time_label(manifest, folder)
        else:
            timed(name, commands[name], folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
