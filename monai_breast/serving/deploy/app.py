"""The MONAI Deploy application. It does without the SDK's DICOM operators, which drop DCE phases and swap spacings."""

import os
import warnings
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from monai.deploy.conditions import CountCondition
from monai.deploy.core import Application, ConditionType, Operator, OperatorSpec, RuntimeEnv, parse_args

from monai_breast.data.outputs import new_files
from monai_breast.errors import InputError, exit_on_input_error
from monai_breast.serving.deploy.job import Job


class _Step(Operator):
    """Calls a function on what the step before it returned. An error is kept, since Holoscan would print its trace."""

    def __init__(self, app: "BreastApp", *conditions: Any, name: str, work: Callable[[Any], Any]) -> None:
        self.work, self.owner, self.first = work, app, bool(conditions)
        super().__init__(app, *conditions, name=name)

    def setup(self, spec: OperatorSpec) -> None:
        if not self.first:
            spec.input("in")
        spec.output("out").condition(ConditionType.NONE)

    def compute(self, op_input: Any, op_output: Any, context: Any) -> None:
        try:
            self.owner.outcome = self.work(None if self.first else op_input.receive("in"))
        except Exception as error:
            self.owner.outcome = error
        else:
            op_output.emit(self.owner.outcome, "out")


class BreastApp(Application):
    """Select series, predict, write results. `outcome` is then the last step's value, or an error."""

    def __init__(self, job: Job, scratch: Path, output: Path) -> None:
        super().__init__()
        self.job, self.scratch, self.output = job, scratch, output
        self.outcome: Any = None

    def compose(self) -> None:
        job = self.job
        select = _Step(self, CountCondition(self, 1), name="select_series", work=lambda _: job.select(self.scratch))
        predict = _Step(self, name="predict", work=lambda chosen: (*chosen, job.score(chosen[1])))
        write = _Step(self, name="write_results", work=lambda scored: job.write(self.output, *scored))
        self.add_flow(select, predict, {("out", "in")})
        self.add_flow(predict, write, {("out", "in")})


def run_job(job: Job, output: Path) -> str:
    """Write the results into an empty folder, and return a line for each case."""
    os.environ.setdefault("HOLOSCAN_LOG_LEVEL", "ERROR")
    # pydicom's and highdicom's warnings quote names.
    with new_files(output) as partial, TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        (app := BreastApp(job, Path(scratch), partial)).run()
        if isinstance(app.outcome, Exception):
            raise app.outcome
        return app.outcome


def main() -> None:
    """The packaged application. It takes the SDK's `-i`, `-o` and `-m`, or else its container's variables."""
    given, container = parse_args(), RuntimeEnv()
    study, output, models = (Path(getattr(given, n) or getattr(container, n)) for n in ("input", "output", "model"))
    with exit_on_input_error():
        found = [path.parents[1] for depth in ("", "*/") for path in models.glob(f"{depth}configs/metadata.json")]
        if len(found) != 1:
            raise InputError(f"{models} holds {len(found)} exported models. Give the folder of one with -m.")
        print(run_job(Job(found[0], study), output))
