import subprocess
import sys
from pathlib import Path

import pytest

from tests.mri_files import dce_values, grid, write_nifti


@pytest.fixture
def unboxed(tmp_path):
    affine, positions = grid()
    write_nifti(tmp_path / "dce.nii", dce_values(positions), affine)
    (tmp_path / "m.csv").write_text("case_id,dce\nx,dce.nii\n")
    return tmp_path / "m.csv"


@pytest.mark.skipif(sys.platform != "linux", reason="the faults are made with fork and setrlimit")
@pytest.mark.parametrize(("job", "source"), [("study", "manifest"), ("export", "study"), ("submission", "unboxed")])
def test_after_kills_and_a_full_disk_files_are_whole_and_the_job_carries_on(job, source, request, tmp_path):
    command = [sys.executable, "-m", "tests.faults", job, request.getfixturevalue(source), tmp_path]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]
