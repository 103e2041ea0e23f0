"""Training one fold, and scoring the cases that it did not train on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.engines import Evaluator, Trainer
from monai.transforms import RandomizableTrait
from torch import nn
from torch.utils.data import DataLoader

from monai_breast.data.exams import find_exams
from monai_breast.data.files import read_json
from monai_breast.data.manifest import Case
from monai_breast.engines.bags import SingleCrops
from monai_breast.engines.cache import CachedCases
from monai_breast.engines.handlers import KeepBest, ResumePoint
from monai_breast.engines.scores import CaseScores
from monai_breast.engines.tensor_files import save_tensors
from monai_breast.errors import InputError
from monai_breast.stats.exam_context import ONE_BREAST, ExamContext, threshold_source
from monai_breast.stats.metrics import balanced_threshold
from monai_breast.study.monitor import FoldMonitor
from monai_breast.study.threads import in_threads


def train_fold(
    *,
    folder: Path,
    monitor: FoldMonitor | None,
    network: nn.Module,
    trainer: Trainer,
    evaluator: Evaluator,
    scores: CaseScores,
    best: KeepBest,
    resume: ResumePoint,
    partitions: Mapping[str, Sequence[Case]],
    make_dataset: Callable[..., Any],
    fitted: Mapping[str, Any],
    threshold_from: str = "validation",
    explain: Callable[..., list[dict[str, Any]]] | None = None,
    stages: Any = None,
    context: ExamContext | None = None,
    twin: Path | None = None,
) -> dict[str, Any]:
    """Train from the last finished epoch, save the best weights as `model.pt`, and return the fold's result.

    Args:
        folder: The fold's own.
        monitor: The runner's progress bar and tracking.
        network: The one that the trainer and the evaluator share.
        trainer: With `best` and `resume` among its handlers.
        evaluator: With `scores` as its key metric.
        scores: Collects the evaluator's predictions.
        best: Chooses the checkpoint.
        resume: Holds the state after each epoch.
        partitions: The cases of `train`, `validation`, `test` and `external`.
        make_dataset: From cases to a dataset without augmentation.
        fitted: Values learned from the training cases, for the record.
        threshold_from: `validation` or `train`.
        explain: Draws figures of held-out cases, given their dataset and scores.
        stages: Such as `ConceptStages`: what is fitted once the trainer has finished.
        context: Reads the mammograms of an exam together. It adds the read-outs `one_breast` and `one_image`.
        twin: The finished fold of an arm that trained exactly as this one would, to take the weights from.
    """
    if threshold_from not in ("validation", "train"):
        raise ValueError(f"A threshold comes from 'validation' or 'train', never from {threshold_from!r}.")
    if monitor is None:
        raise InputError("A fold is trained through the runner: use --run_id fit.")
    monitor.attach(trainer)
    # The loaders would fill the cache one case at a time, for all that depends on this fold's fitted values.
    every = make_dataset(data=[case for cases in partitions.values() for case in cases])
    for _ in in_threads(every.prepare, len(every), "Preparing the fold"):
        pass
    _keep_on_gpu(trainer)
    _keep_on_gpu(evaluator)
    resume.restore()
    if twin:
        history = read_json(twin / "result.json")["history"]
        best.load_state_dict({"history": history, "weights": torch.load(twin / "model.pt", weights_only=True)})
    if len(best.history) < trainer.state.max_epochs and not best.exhausted:
        trainer.run()
    network.load_state_dict(best.weights)
    template: Any = evaluator.data_loader

    def score(partition: str) -> dict[str, np.ndarray]:
        dataset = make_dataset(data=partitions[partition])
        evaluator.data_loader = DataLoader(dataset, template.batch_size, collate_fn=template.collate_fn)
        evaluator.state.epoch_length = len(evaluator.data_loader)
        evaluator.run()
        return _in_context(scores.by_case, partitions[partition], context) if context else scores.by_case

    if stages:
        stages.fit(score)
    save_tensors(folder / "model.pt", {name: tensor.cpu() for name, tensor in network.state_dict().items()})

    scored = {name: score(name) for name in ("validation", "test", "external") if partitions[name]}
    basis = scored.get(threshold_from) or score(threshold_from)
    learned = {"stages": stages.record(scored | {threshold_from: basis}, folder)} if stages else {}
    readouts = [name for name in basis if name.startswith("probability")]
    thresholds = {name: balanced_threshold(basis["label"], basis[threshold_source(name, basis)]) for name in readouts}
    held_out = "test" if partitions["test"] else "validation"
    dataset = make_dataset(data=partitions[held_out])
    return {
        "fitted": dict(fitted),
        **learned,
        "thresholds": thresholds,
        "best_epoch": best.best_epoch,
        "history": best.history,
        "figures": explain(dataset, scored[held_out]["probability"], folder) if explain else [],
        "predictions": [
            {"partition": partition}
            | {name: case[name] for name in ("case_id", "patient_id", "label")}
            | {name: float(values[name][index]) for name in readouts}
            for partition, values in scored.items()
            for index, case in enumerate(partitions[partition])
        ],
    }


def _in_context(alone: dict[str, np.ndarray], cases: Sequence[Case], context: ExamContext) -> dict[str, np.ndarray]:
    readouts = {"probability": context, ONE_BREAST: replace(context, other_breast=0)}
    scored = {name: alone["probability"].astype(float) for name in readouts}
    for exam in find_exams(cases):
        for name, read in readouts.items():
            scored[name][list(exam)] = read(alone["probability"][list(exam)], exam)
    return alone | scored | {"probability_one_image": alone["probability"]}


def _keep_on_gpu(engine: Any) -> None:
    """Loader processes cannot hand over a GPU's tensors, and a user's random transforms may not take them."""
    dataset, device = engine.data_loader.dataset, engine.state.device
    dataset = dataset.bags if isinstance(dataset, SingleCrops) else dataset
    if device.type != "cuda" or engine.data_loader.num_workers or not isinstance(dataset, CachedCases):
        return
    if not any(isinstance(step, RandomizableTrait) for step in dataset.transform.transforms):
        torch.cuda.empty_cache()  # an earlier fold's blocks would count as taken
        dataset.keep_on(device)
