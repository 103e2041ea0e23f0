"""python -m tests.benchmarks OUT.json [CASE ...]"""

import json
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

CASES = ("baa_mil_fold", "cem_fold", "cbm_study", "cem_preprocess", "box_propagation", "bootstrap", "dicom_read")
_TIMER = """
import json, resource, sys, time
from pathlib import Path
from tests.benchmarks.{module} import run
start = time.perf_counter()
seconds = run(Path(sys.argv[1])) or time.perf_counter() - start
peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
if sys.platform == "linux":  # where that figure starts from the parent's
    peak_mb = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 2**10
Path(sys.argv[1], "timing.json").write_text(json.dumps([seconds, peak_mb]))
"""


def timed(module, folder):
    """Seconds after imports, and peak memory, of a module's `run` in a new process. It may return its own time."""
    subprocess.run([sys.executable, "-c", _TIMER.format(module=module), folder], check=True)
    return json.loads((folder / "timing.json").read_text())


def main(output, *names):
    results = {}
    for name in names or CASES:
        case = import_module(f"tests.benchmarks.{name}")
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            case.prepare(folder)
            (ours, peak), (baseline, _) = timed(name, folder), timed(f"{name}_plain", folder)
            case.compare(folder)
        results[name] = {"ours_s": ours, "baseline_s": baseline, "ratio": baseline / ours, "peak_mb": peak}
        print(f"{name}: {ours:.2f} s against {baseline:.2f} s, {baseline / ours:.1f}x, {peak:.0f} MB")
        Path(output).write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
