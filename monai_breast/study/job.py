"""One arm's training on one fold: the unit of work, here or on a cluster."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from monai.utils import set_determinism
from tqdm import tqdm

from monai_breast.data.files import write_json
from monai_breast.data.manifest import Manifest
from monai_breast.data.splits import Fold
from monai_breast.data.study_folder import StudyFolder
from monai_breast.engines.memory import collecting_new_objects, reusing_memory
from monai_breast.errors import InputError
from monai_breast.study.arms import Arm
from monai_breast.study.monitor import FoldMonitor


@dataclass(frozen=True, eq=False)
class FoldJob:
    """`twin` is the folder of a fold that trained exactly as this one would."""

    folder: StudyFolder
    arm: Arm
    fold: str
    cohort: Manifest
    folds: Mapping[str, Fold]
    twin: Path | None

    @property
    def title(self) -> str:
        return f"{self.arm.name} fold {self.fold}"

    def train(self, monitor: FoldMonitor) -> dict[str, Any]:
        """From its last finished epoch. Returns the fold's result, which is not stored yet."""
        arm, path = self.arm, self.folder.fold_path(self.arm.name, self.fold)
        unplaced = {"fold": self.fold} | dict.fromkeys(arm.settings.keys() & {"tracking_uri", "cluster"})
        write_json(path / "train.json", arm.config | arm.settings | unplaced)
        seed = arm.settings["seed"] + list(self.folds).index(self.fold)
        parser = arm.parser(cohort=self.cohort, folds=self.folds, fold=self.fold)
        parser.update({"fold_dir": path, "fold_seed": seed, "monitor": monitor, "twin": self.twin})
        set_determinism(seed)
        torch.backends.cudnn.deterministic = False  # which that call turned on, at a cost in speed
        try:
            return parser.get_parsed_content("train_fold")
        except RuntimeError as error:  # MONAI's, around the cause
            if isinstance(error.__cause__, torch.OutOfMemoryError):
                raise InputError("The GPU ran out of memory. Lower batch_size, with a new output_dir.") from None
            raise

    def train_remotely(self) -> dict[str, Any]:
        """Only the process that started the study writes to MLflow."""
        if not self.folder.record_path.exists():
            raise InputError(f"A worker does not see {self.folder.root}. Put the study and images on a shared disk.")
        with reusing_memory(), collecting_new_objects(), tqdm(total=0, disable=True) as bar:
            return self.train(FoldMonitor(bar, 0, lambda *_: None))
