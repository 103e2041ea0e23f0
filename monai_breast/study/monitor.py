"""The progress bar of a study, and the handler that feeds it and MLflow."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

from ignite.engine import Engine, Events
from tqdm import tqdm


def study_bar(epochs: int) -> tqdm:
    """A bar over all epochs that may still run, so its time left is an upper bound."""
    return tqdm(
        total=epochs,
        disable=not epochs,
        smoothing=0,
        miniters=0,
        mininterval=0.5 if sys.stderr.isatty() else 20,
        bar_format="{desc} {percentage:3.0f}%|{bar}| {elapsed} gone, at most {remaining} left{postfix}",
    )


class FoldMonitor:
    """Moves the study's bar with each step of one fold, and logs each epoch's metrics.

    Args:
        bar: Counts epochs.
        planned: How many of them the bar has set aside for this fold.
        log: Takes metrics and their epoch.
    """

    def __init__(self, bar: tqdm, planned: int, log: Callable[[Mapping[str, float], int], None]) -> None:
        self.bar, self.unspent, self.log = bar, float(planned), log

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self._start)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._step)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._epoch)

    def close(self) -> None:
        """Take the epochs that early stopping saved off the bar."""
        self._replan(0)

    def _replan(self, epochs: float) -> None:
        self.bar.total = max(self.bar.n, self.bar.total + epochs - self.unspent)
        self.unspent = epochs

    def _start(self, engine: Any) -> None:
        self._replan(engine.state.max_epochs - engine.state.epoch)

    def _step(self, engine: Any) -> None:
        share = min(1 / engine.state.epoch_length, self.bar.total - self.bar.n)
        self.unspent -= share
        self.bar.update(share)

    def _epoch(self, engine: Any) -> None:
        metrics = engine.state.metrics
        self.bar.set_postfix_str(f"epoch {engine.state.epoch}, AUROC {metrics['validation_auroc']:.2f}", refresh=False)
        self.log(metrics, engine.state.epoch)
