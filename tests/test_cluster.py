"""A real local Ray cluster, on loopback."""

import subprocess
import sys
import time

import mlflow
import pandas as pd
import psutil
import pytest
import torch

from monai_breast.study.cluster import share_of_a_node
from tests.studies import CONFIGS, SMALL, load, predictions, run_small, same_weights, weights


def runs(study):
    """By name: the status, the settings and every logged value."""
    client = mlflow.MlflowClient(f"sqlite:///{study}/mlflow.db")
    return {
        run.info.run_name: (
            run.info.status,
            run.data.params,
            {
                name: [(one.step, one.value) for one in client.get_metric_history(run.info.run_id, name)]
                for name in run.data.metrics
                if "/" not in name
            },
        )
        for run in client.search_runs([client.get_experiment_by_name("monai-breast").experiment_id])
    }


def test_a_study_on_ray_survives_a_killed_worker_and_equals_one_run_here(manifest, tmp_path):
    settings = {"max_epochs": 12, "patience": 12}
    options = SMALL | settings | {"manifest": manifest, "output_dir": (study := tmp_path / "ray"), "cluster": "local"}
    command = [sys.executable, "-m", "monai.bundle", "run", "--config_file", CONFIGS / "train.json"]
    driver = psutil.Popen([*command, *(f"--{name}={value}" for name, value in options.items())], stderr=subprocess.PIPE)
    try:
        while len(list(study.glob("arms/*/*/resume.pt"))) < 1:
            assert driver.poll() is None, driver.stderr.read()
            time.sleep(0.02)
        family = driver.children(recursive=True)
        workers = [one for one in family if "_on_worker" in " ".join(one.cmdline())]
        for worker in workers:
            worker.kill()
        assert workers and not list(study.glob("arms/*/*/result.json"))
        alive = [one for one in (driver, *family) if one not in workers]
        sockets = [one for process in alive for one in process.net_connections()]
        assert sockets and {one.laddr.ip.removeprefix("::ffff:") for one in sockets} == {"127.0.0.1"}
        assert not any("dashboard.py" in " ".join(one.cmdline()) for one in alive)
        _, errors = driver.communicate(timeout=600)
        assert driver.returncode == 0, errors
    finally:
        if driver.poll() is None:
            driver.kill()

    here = run_small(manifest, tmp_path / "here", **settings)
    pd.testing.assert_frame_equal(predictions(study), predictions(here), atol=1e-4)
    if torch.get_num_threads() == 1:  # as on the workers; other counts sum in another order
        assert all(same_weights(weights(study, fold), weights(here, fold)) for fold in (0, 1))
        assert runs(study) == runs(here)
    assert load(study / "arms/baa_mil/fold_0/train.json")["cluster"] is None
    run_small(manifest, study, **settings)  # it is the same study without the cluster


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_a_local_cluster_does_not_wait_for_a_gpu_that_cannot_come(manifest, tmp_path):
    with pytest.raises(SystemExit, match="no device 'cuda'"):
        run_small(manifest, tmp_path, cluster="local", device="cuda")


@pytest.mark.parametrize(
    ("nodes", "jobs", "device", "expected"),
    [
        ([{"CPU": 32, "GPU": 4}, {"CPU": 4}], 30, "auto", {"num_gpus": 1, "num_cpus": 8}),
        ([], 5, "cuda", {"num_gpus": 1, "num_cpus": 1}),
        ([{"CPU": 16, "GPU": 1, "memory": 30e9}], 30, "cpu", {"num_cpus": 5}),
        ([{"CPU": 16, "memory": 500e9}], 2, "auto", {"num_cpus": 8}),
        ([{"CPU": 4, "memory": 4e9}], 5, "auto", {"num_cpus": 4}),
    ],
)
def test_a_fold_gets_one_gpu_or_cores_in_step_with_memory(nodes, jobs, device, expected):
    assert share_of_a_node(nodes, jobs, device) == expected
