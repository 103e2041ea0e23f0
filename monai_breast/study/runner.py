"""Running a study: every arm on every fold, then the report. It knows no network and no paper."""

import gc
import logging
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from itertools import starmap
from typing import Any

from tqdm import tqdm

from monai_breast.data.files import read_json, write_csv, write_json
from monai_breast.data.manifest import Manifest
from monai_breast.data.outputs import locked
from monai_breast.data.splits import Fold
from monai_breast.data.study_folder import PREDICTION_COLUMNS, StudyFolder
from monai_breast.engines.memory import collecting_new_objects, reusing_memory
from monai_breast.errors import InputError, exit_on_input_error
from monai_breast.reports.study_report import write_report
from monai_breast.study.arms import Arm, make_arms
from monai_breast.study.audit import Audit
from monai_breast.study.cluster import check_cluster, connected, finishing
from monai_breast.study.invocation import calling_config
from monai_breast.study.job import FoldJob
from monai_breast.study.monitor import FoldMonitor, study_bar
from monai_breast.study.record import check_folder, open_study, study_record, write_cases
from monai_breast.study.tracking import Tracker, flat_metrics

logger = logging.getLogger(__name__)


def run_study(one_fold: bool = False) -> None:
    """Run or resume the study that the calling config describes. It is the `_target_` of `run` and `fit`.

    Args:
        one_fold: Whether to train only the fold that the `fold` setting names.
    """
    with exit_on_input_error():
        config, typed = calling_config()
        arms = make_arms(config, typed)
        if "fold" in typed and not one_fold:
            raise InputError("--fold needs --run_id fit. For the number of folds, use --fold_count.")
        folder = StudyFolder(arms[0].settings["output_dir"])
        try:
            with locked(folder.root):
                _Study.prepare(folder, arms).run(str(arms[0].settings["fold"]) if one_fold else None)
        except KeyboardInterrupt:
            raise SystemExit("Stopped. The same command resumes from the last finished epoch.") from None


@dataclass(frozen=True)
class _Study:
    folder: StudyFolder
    arms: Sequence[Arm]
    cohort: Manifest
    folds: Mapping[str, Fold]
    record: Mapping[str, Any]
    tracker: Tracker

    @classmethod
    def prepare(cls, folder: StudyFolder, arms: Sequence[Arm]) -> "_Study":
        """Check all that can be checked before training. Only then does the folder become this study's."""
        parser, cluster = arms[0].parser(), arms[0].settings.get("cluster")
        if cluster:
            check_cluster(cluster, {arm.settings["device"] for arm in arms})
        here = {"device": "cpu"} if cluster else {}  # a cluster's head may have no GPU
        cohort, folds = parser.get_parsed_content("cohort"), parser.get_parsed_content("folds")
        record = study_record(arms, cohort, folds)
        check_folder(folder, record)
        checked = {
            arm.name: arm.parser(cohort=cohort, **here).get_parsed_content("preflight")
            for arm in arms
            if not all(folder.result_path(arm.name, fold).exists() for fold in folds)
            or (arm is arms[0] and not folder.fingerprints_path.exists())
        }
        tracker = Tracker(folder, arms[0].settings["tracking_uri"], record)
        open_study(folder, record, folds)
        write_cases(folder, cohort)
        audits = [outcome for outcomes in checked.values() for outcome in outcomes if isinstance(outcome, Audit)]
        if audits and arms[0].name in checked:
            audits[0].save(folder)
        for name, outcomes in checked.items():
            notes = [outcome.note if isinstance(outcome, Audit) else outcome for outcome in outcomes]
            write_json(folder.notes_path(name), notes := [note for note in notes if isinstance(note, str) and note])
            for note in notes:
                logger.warning("%s: %s", name, note)
        return cls(folder, arms, cohort, folds, record, tracker)

    def run(self, only_fold: str | None) -> None:
        if only_fold not in (None, *self.folds):
            raise InputError(f"There is no fold {only_fold}. The folds are {', '.join(self.folds)}.")
        jobs = [(arm, fold) for arm in self.arms for fold in self.folds]
        unfinished = [(arm, fold) for arm, fold in jobs if not self.folder.result_path(arm.name, fold).exists()]
        due = [(arm, fold) for arm, fold in unfinished if only_fold in (None, fold)]
        logger.info(
            "%s: %d cases; %d of %d trainings to run.", self.tracker.name, len(self.cohort.cases), len(due), len(jobs)
        )
        first, *others = self.record["arms"].values()
        shared = {name: value for name, value in first.items() if all(other.get(name) == value for other in others)}
        with self.tracker.run(self.tracker.name, shared) as parent:
            with study_bar(sum(arm.settings["max_epochs"] for arm, _ in due)) as bar:
                on_cluster = due and self.arms[0].settings.get("cluster")
                (self._train_on_cluster if on_cluster else self._train)(due, parent, bar)
            if len(due) == len(unfinished):
                self._conclude(jobs, parent)

    def _train(self, due: Sequence[tuple[Arm, str]], parent: str, bar: tqdm) -> None:
        with reusing_memory(), collecting_new_objects():
            for job in starmap(self._job, due):
                bar.set_description_str(job.title, refresh=False)
                with self._tracked(job, parent) as run:
                    monitor = FoldMonitor(bar, job.arm.settings["max_epochs"], partial(self.tracker.log, run))
                    self._store(job, job.train(monitor), run)
                    monitor.close()
                gc.collect()  # engines hold their tensors in cycles

    def _train_on_cluster(self, due: Sequence[tuple[Arm, str]], parent: str, bar: tqdm) -> None:
        """A fold that can take its twin's weights waits for them."""
        settings = self.arms[0].settings
        waits = [
            any(fold == theirs and _twins(arm, other) for other, theirs in due[:at])
            for at, (arm, fold) in enumerate(due)
        ]
        with connected(settings["cluster"]):
            for wave in (False, True):
                jobs = [self._job(*one) for one, waiting in zip(due, waits, strict=True) if waiting == wave]
                for job, outcome in finishing(FoldJob.train_remotely, jobs, settings["device"]):
                    with self._tracked(job, parent) as run:
                        result = outcome()
                        for epoch, metrics in enumerate(() if job.twin else result["history"], start=1):
                            self.tracker.log(run, metrics, epoch)
                        self._store(job, result, run)
                    bar.update(job.arm.settings["max_epochs"])

    def _job(self, arm: Arm, fold: str) -> FoldJob:
        done = (other for other in self.arms if self.folder.result_path(other.name, fold).exists())
        twin = next((self.folder.fold_path(other.name, fold) for other in done if _twins(arm, other)), None)
        return FoldJob(self.folder, arm, fold, self.cohort, self.folds, twin)

    def _tracked(self, job: FoldJob, parent: str) -> AbstractContextManager[str]:
        settings = self.record["arms"][job.arm.name] | {"arm": job.arm.name, "fold": job.fold}
        return self.tracker.run(job.title, settings, parent)

    def _store(self, job: FoldJob, result: Mapping[str, Any], run: str) -> None:
        self.tracker.log(run, {"best_epoch": result["best_epoch"], "threshold": result["thresholds"]["probability"]})
        write_json(self.folder.result_path(job.arm.name, job.fold), result)
        self.folder.resume_path(job.arm.name, job.fold).unlink(missing_ok=True)

    def _conclude(self, jobs: Sequence[tuple[Arm, str]], parent: str) -> None:
        rows = (
            {"arm": arm.name, "fold": fold, **row}
            for arm, fold in jobs
            for row in read_json(self.folder.result_path(arm.name, fold))["predictions"]
        )
        write_csv(self.folder.predictions_path, PREDICTION_COLUMNS, rows)
        results = write_report(self.folder)
        self.tracker.log(parent, flat_metrics(results.metrics()))
        for arm in results.arms:
            logger.info("%s", " ".join([results.headline(arm), results.verdicts[arm]]).strip())
        logger.info("Report: %s", self.folder.report_path)


def _twins(*arms: Arm) -> bool:
    """Whether two differ only in settings that the metadata lists as `after_training`."""
    later = {"arms", *arms[0].config["_meta_"].get("after_training", ())}
    first, second = ({n: one for n, one in (arm.config | arm.settings).items() if n not in later} for arm in arms)
    return first == second
