"""An exported model and a case give a prediction. Every way of serving a model wraps this."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.bundle import ConfigParser
from monai.engines import PrepareBatch

from monai_breast.data.exams import Exam, find_exams, low_energy_cases
from monai_breast.data.files import read_json
from monai_breast.data.layouts import LAYOUTS
from monai_breast.data.manifest import Case
from monai_breast.data.model_folder import ModelFolder
from monai_breast.data.paths import content_digest
from monai_breast.data.prediction import Prediction
from monai_breast.engines.hardware import choose_device, place
from monai_breast.errors import InputError, input_error_behind
from monai_breast.networks.ensemble import Inputs, packed
from monai_breast.serving.lesions import LesionEnsemble, weightiest
from monai_breast.serving.model_source import local_model
from monai_breast.stats.calibration import Calibration
from monai_breast.transforms.scope import guarded

_LOW_ENERGY = "its header or name says that it is a low-energy image, and the model reads recombined ones."


def load_weights(path: Path) -> dict[str, torch.Tensor]:
    """Tensors alone: a file that would run pickled code is refused."""
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # torch's, pickle's, zip's or the file system's
        raise InputError(f"{path} is missing, damaged, or holds more than weights. Copy it again.") from error


class Predictor:
    """Scores cases with a model's fold ensemble, in fp32 and with no download.

    Attributes:
        record: The model's own description, as `ModelFolder.record` gives it, and its `version`.
        lesions: For an MRI model.
    """

    def __init__(self, model: str | Path, device: str = "auto") -> None:
        with local_model(model) as root:
            self._load(ModelFolder(root), device)

    def _load(self, folder: ModelFolder, device: str) -> None:
        self.record, self.device = folder.record(), choose_device(device)
        self.calibration = Calibration(**self.record["calibration"])
        weights = load_weights(folder.weights_path)
        try:
            config = read_json(folder.config_path)
            part = ConfigParser(config).get_parsed_content
            self.context = part("exam_context") if "exam_context" in config else None
            self.members = part("network_def")
            self.members.load_state_dict(weights)
            self.shared_steps, self.member_steps = guarded(part("preprocessing")), part("member_preprocessing")
            self.collate, self.inferer, self.explain = part("collate"), part("inferer"), part("explain")
            self.prepare_batch: PrepareBatch = part("prepare_batch")
        except (OSError, ValueError, KeyError, RuntimeError, ImportError) as error:
            raise InputError(f"{folder.config_path} does not build this model: {error}") from error
        place(self.members, self.device).eval()
        self.lesions = LesionEnsemble(self.members, self.calibration) if self.record["bundle"] == "cbm" else None
        trained_by, digest = self.record["versions"]["monai-breast"], content_digest(folder.weights_path)[:12]
        self.record["version"] = f"{self.record['arm']} {digest}, monai-breast {trained_by}"

    def __call__(self, case: Case, *, explain: bool = True) -> Prediction:
        """Score a case such as `{"image": path}`. One that cannot be scored gets a reason, and raises nothing."""
        return self._alone(self._screened([case])[0], explain)

    def _alone(self, case: Case, explain: bool) -> Prediction:
        if case.get("problems"):
            return Prediction.refused(case["problems"])
        if missing := [name for name in LAYOUTS[self.record["bundle"]].files if case.get(name) is None]:
            return Prediction.refused([f"it has no {missing[0]}."])
        try:
            return self._predict(case, explain)
        except Exception as error:  # an image that no check foresaw must not cost the other cases their scores
            cause = error.__cause__ or error
            unforeseen = InputError(f"it could not be processed ({type(cause).__name__}: {cause}).")
            return Prediction.refused((input_error_behind(error) or unforeseen).args)

    def each(self, cases: Sequence[Case], *, explain: bool = True) -> Iterator[Prediction]:
        """Score cases in their order. A model with an `exam_context` reads the mammograms of an exam together."""
        cases = self._screened(cases)
        exams = {at: exam for exam in find_exams(cases) for at in exam} if self.context else {}
        waiting: dict[int, Prediction] = {}
        for at in range(len(cases)):
            if at not in waiting:
                exam = exams.get(at, {at: ""})
                waiting |= self._together({one: self._alone(cases[one], explain) for one in exam}, exam)
            yield waiting.pop(at)

    def _screened(self, cases: Sequence[Case]) -> list[Case]:
        """Without a table's empty cells. Low-energy mammograms get a problem, unless the model was trained on some."""
        cases = [
            {name: cell for name, cell in case.items() if not (isinstance(cell, float) and np.isnan(cell))}
            for case in cases
        ]
        low = low_energy_cases(cases) if self.record["bundle"] == "cem" and not self.record.get("low_energy") else ()
        return [case | {"problems": [_LOW_ENERGY]} if at in low else case for at, case in enumerate(cases)]

    def _together(self, alone: dict[int, Prediction], exam: Exam) -> dict[int, Prediction]:
        sides = {at: side for at, side in exam.items() if alone[at].probability is not None}
        if self.context is None or len(sides) < 2:
            return alone
        scores = self.context(np.array([alone[at].member_scores for at in sides]), sides)
        return alone | {
            at: replace(alone[at], **self._verdict(own), alone=alone[at].probability, read_with=_companions(at, sides))
            for at, own in zip(sides, scores, strict=True)
        }

    def _verdict(self, scores: np.ndarray) -> dict[str, Any]:
        score = float(scores.mean())
        return {
            "probability": self.calibration(score),
            "call": int(score >= self.record["score_threshold"]),
            "score": score,
            "member_scores": tuple(scores.tolist()),
        }

    def marks(self, *, synthetic: bool) -> list[str]:
        """The model's own, and `synthetic` if its input is."""
        return list(dict.fromkeys([*self.record["marks"], *["synthetic"] * synthetic]))

    def network_input(self, case: Case) -> torch.Tensor:
        """A case as the model's TorchScript and ONNX exports take it."""
        return packed(self.members[0], list(map(self._inputs, self._prepare(case, views=False)[1]))).cpu()

    def _prepare(self, case: Case, *, views: bool) -> tuple[Case, list[Case]]:
        """After the shared steps, and after each member's own."""
        case = {**case, "label": 0}  # batches carry a label, which no network sees
        shared = self.lesions.prepare(case, self.shared_steps, views=views) if self.lesions else self.shared_steps(case)
        return shared, [steps(dict(shared)) for steps in self.member_steps]

    def _predict(self, case: Case, explain: bool) -> Prediction:
        shared, prepared = self._prepare(case, views=explain)
        outputs = [self._outputs(member, one) for member, one in zip(self.members, prepared, strict=True)]
        scores = np.array([output["probability"] for output in outputs], dtype=float)
        if not np.isfinite(scores).all():
            raise InputError("the network's output is not a number.")
        scored = Prediction(**self._verdict(scores), doubts=tuple(shared.get("image_doubts", ())))
        scored = self.lesions.describe(scored, shared, outputs) if self.lesions else scored
        typical = int(np.abs(scores - scores.mean()).argmin())
        explainer = self.explain(network=self.members[typical])
        picture = explainer.jpeg(prepared[typical] | {"explained": weightiest(scored.findings)}) if explain else None
        return replace(scored, picture=picture, about_picture=explainer.caption)

    @torch.no_grad()
    def _outputs(self, member: torch.nn.Module, case: Case) -> dict[str, np.ndarray]:
        images, rest = self._inputs(case)
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):  # by default, a GPU's convolutions are coarser
            return {name: one[0].cpu().numpy() for name, one in self.inferer(images, member, **rest).items()}

    def _inputs(self, case: Case) -> Inputs:
        images, _, *extra = self.prepare_batch(self.collate([case]), self.device)
        return images, extra[-1] if extra else {}


def _companions(at: int, sides: Exam) -> str:
    others = {side == sides[at] for other, side in sides.items() if other != at}
    return " and ".join(
        words for same, words in ((True, "the other view"), (False, "the other breast")) if same in others
    )
