"""Folds as Ray tasks, one a GPU. Workers read and write the study's files at the same paths as this process."""

import logging
import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, as_completed
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.util import find_spec
from typing import Any, TypeVar
from unittest.mock import patch

import torch

from monai_breast.engines.hardware import choose_device
from monai_breast.errors import InputError, user_fault

logger = logging.getLogger(__name__)
Job = TypeVar("Job")
_RETRIES = 3
_FOLD_BYTES = 7 * 2**30  # BAA-MIL's at the paper's size, on a CPU
_LOCAL = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_AUTH_MODE": "token"}


def check_cluster(address: str, devices: set[str]) -> None:
    """`devices` are the arms'."""
    if not find_spec("ray"):
        raise InputError("""cluster needs Ray. Run in the project's folder: pip install ".[ray]\"""")
    if len(devices) > 1 or not devices <= {"auto", "cpu", "cuda"}:
        raise InputError("On a cluster, Ray gives each fold its GPU. Give all arms one --device: auto, cpu or cuda.")
    if address == "local":
        choose_device(*devices)


@contextmanager
def connected(address: str) -> Iterator[None]:
    """`local` starts a cluster for this run alone: on loopback, behind a new token, and reporting nothing."""
    local = address == "local"
    with patch.dict(os.environ, _LOCAL | {"RAY_AUTH_TOKEN": secrets.token_hex()} if local else {}):
        import ray

        with ExitStack() as starting:
            if local:
                starting.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))  # on loopback
                # Even with the dashboard and usage statistics off, that process would call cloud metadata servers.
                starting.enter_context(patch("ray._private.services.start_api_server", return_value=("", None)))
            options: dict[str, Any] = {"include_dashboard": False, "object_store_memory": 2**29} if local else {}
            try:
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
            except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
                raise InputError(f"The Ray cluster cannot be reached: {error}") from error
        try:
            yield
        finally:
            ray.shutdown()


def finishing(work: Callable[[Job], Any], jobs: Sequence[Job], device: str) -> Iterator[tuple[Job, Callable[[], Any]]]:
    """Start every job, and yield each as it ends, with a function that returns its result or raises its error.

    A job whose worker dies starts again on another.
    """
    import ray

    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    needs = share_of_a_node(nodes, len(jobs), device)
    if "num_gpus" in needs and not any(node.get("GPU") for node in nodes):
        logger.warning("The cluster has no GPU yet. The folds wait for one.")
    task: Any = ray.remote(max_retries=_RETRIES, max_calls=1, **needs)(_on_worker)
    started = {(reference := task.remote(work, job, needs["num_cpus"])).future(): (job, reference) for job in jobs}
    for future in as_completed(started):
        yield started[future][0], partial(_outcome, future)


def _outcome(future: Future[Any]) -> Any:
    from ray.exceptions import NodeDiedError, OutOfMemoryError, WorkerCrashedError

    try:
        outcome = future.result()
    except (WorkerCrashedError, NodeDiedError, OutOfMemoryError) as error:
        raise InputError("A fold's workers kept dying, perhaps for lack of memory. Lower batch_size.") from error
    if isinstance(outcome, InputError):
        raise outcome
    return outcome


def share_of_a_node(nodes: Sequence[dict[str, float]], jobs: int, device: str) -> dict[str, Any]:
    """A GPU with its share of the cores; or else so many cores that the folds on a node fit in its memory."""
    with_gpus = [node for node in nodes if node.get("GPU")]
    if device == "cuda" or (device == "auto" and with_gpus):
        return {"num_gpus": 1, "num_cpus": max(1, int(min((n["CPU"] // n["GPU"] for n in with_gpus), default=1)))}
    each = -(-jobs // max(len(nodes), 1))
    cores = (node["CPU"] // max(1, min(each, node.get("memory", 0) // _FOLD_BYTES)) for node in nodes)
    return {"num_cpus": max(1, int(min(cores, default=1)))}


def _on_worker(work: Callable[[Job], Any], job: Job, threads: int) -> Any:
    """A user's fault is returned, since Ray would wrap it in a traceback."""
    torch.set_num_threads(threads)
    try:
        return work(job)
    except Exception as error:
        if (ours := user_fault(error)) is None:
            raise
        return InputError(str(ours))
