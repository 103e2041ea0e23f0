"""The MONAI Label app. MONAI Label looks for it in a file of this name, also in its training process."""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any
from uuid import uuid4

from monai_breast.serving.label.installation import require_installed

require_installed()

from monailabel.interfaces.app import MONAILabelApp
from monailabel.interfaces.tasks.infer_v2 import InferTask
from monailabel.interfaces.tasks.strategy import Strategy
from monailabel.interfaces.tasks.train import TrainTask

from monai_breast import __version__
from monai_breast.data.boxes import Box, as_markups
from monai_breast.data.files import write_json
from monai_breast.errors import InputError, exit_on_input_error, suggest
from monai_breast.serving.label.assistant import Assistant
from monai_breast.serving.label.datastore import BoxDatastore
from monai_breast.serving.label.options import LabelOptions
from monai_breast.serving.label.retraining import retrain
from monai_breast.serving.label.worklist import Worklist

Request = dict[str, Any]
Reply = tuple[str, dict[str, Any]]
_LABELS = ["lesion"]


class BoxApp(MONAILabelApp):
    def __init__(self, app_dir: str, studies: str, conf: dict[str, Any]) -> None:
        self.worklist = Worklist(LabelOptions(**conf))
        self.assistant = Assistant(self.worklist)
        about = "Boxes around breast MRI lesions. For research only."
        super().__init__(app_dir, studies, conf, "monai-breast", about, __version__, _LABELS)

    def init_datastore(self) -> BoxDatastore:
        return BoxDatastore(self.worklist)

    def init_infers(self) -> dict[str, InferTask]:
        """Slicer runs the first when it opens a case."""
        return {
            "lesion_box": _Task(self._box, "detection", "The saved box, or a proposal", {"propose_again": False}),
            "tighten_box": _Task(self._tighten, "deepgrow", "A box around what enhances in the ROI, or at a click"),
            "lesion_report": _Task(self._report, "classification", "Concepts and report", valid=self.assistant.model),
        }

    def init_strategies(self) -> dict[str, Strategy]:
        orders = {
            "random": ("A case that has not been submitted", self.worklist.waiting),
            "least_certain": ("The one that the model is least certain of", self.assistant.by_uncertainty),
            "review": ("A case that has been submitted", self.worklist.submitted),
        }
        return {name: _Order(about, order, self.worklist) for name, (about, order) in orders.items()}

    def init_trainers(self) -> dict[str, TrainTask]:
        return {"cbm": _Retraining(self.worklist)}

    def infer(self, request: Request, datastore: Any = None) -> dict[str, Any]:
        """MONAI Label's own would also read any path on this machine."""
        file, reply = _chosen(self._infers, request["model"])(request)
        return {"file": file, "params": reply}

    def train(self, request: Request) -> dict[str, str]:
        """Outside the server, this is the whole of the training process."""
        _chosen(self._trainers, request["model"])
        with nullcontext() if self._server_mode else exit_on_input_error():
            result = super().train(request)
        print(f"Trained: {result['model']}", flush=True)
        return result

    def next_sample(self, request: Request) -> dict[str, Any]:
        _chosen(self._strategies, request["strategy"])
        return super().next_sample(request)

    def on_save_label(self, image_id: str, label_id: str) -> dict[str, Any]:
        """Slicer shows this after Submit. The box is safe by now, so what fails here is only reported."""
        reply: dict[str, Any] = {"revision": int(self.worklist.folder.revisions(image_id)[-1].name[:4])}
        try:
            reply["sequences"] = self.worklist.placement(image_id)
            return reply | ({"report": self.assistant.report(image_id)} if self.assistant.model() else {})
        except InputError as error:
            return reply | {"warning": str(error)}

    def _box(self, request: Request) -> Reply:
        if not request.get("propose_again") and (box := self.worklist.stored_box(request["image"])):
            return self._shown(box, "saved")
        return self._shown(self.worklist.proposed_box(request["image"]), "proposed")

    def _tighten(self, request: Request) -> Reply:
        case_id = self.worklist.case(request["image"])["case_id"]
        return self._shown(
            self.worklist.tightened_box(case_id, request.get("roi"), request.get("foreground")), "tightened"
        )

    def _report(self, request: Request) -> Reply:
        """With the box, since MONAI Label's client leaves a reply without a file undecoded."""
        report, (file, about) = self.assistant.report(request["image"]), self._box({"image": request["image"]})
        return file, about | report

    def _shown(self, box: Box, source: str) -> Reply:
        """MONAI Label deletes the file once it is sent."""
        write_json(path := self.worklist.scratch / f"{uuid4().hex}.json", as_markups(box, _LABELS[0]))
        return str(path), {"source": source, "centre_lps_mm": box.centre.tolist(), "size_mm": box.size.tolist()}


class _Task(InferTask):
    def __init__(
        self,
        answer: Callable[[Request], Reply],
        kind: str,
        about: str,
        config: Request | None = None,
        valid: Callable[[], Path | bool | None] = lambda: True,
    ) -> None:
        super().__init__(kind, _LABELS, 3, about, config)
        self.answer, self.valid = answer, valid

    def is_valid(self) -> bool:
        return bool(self.valid())

    def __call__(self, request: Request) -> Reply:
        return self.answer(request)


class _Order(Strategy):
    def __init__(self, about: str, order: Callable[[], list[str]], worklist: Worklist) -> None:
        super().__init__(about)
        self.order, self.worklist = order, worklist

    def __call__(self, request: Request, datastore: Any) -> dict[str, Any]:
        return {"id": self.worklist.offer(self.order())}


class _Retraining(TrainTask):
    def __init__(self, worklist: Worklist) -> None:
        super().__init__("A whole study on the lesions that have a box, whose model then takes over")
        self.worklist = worklist

    def config(self) -> Request:
        return {
            "max_epochs": self.worklist.options.settings.get("max_epochs", self.worklist.arm.settings["max_epochs"])
        }

    def __call__(self, request: Request, datastore: Any) -> dict[str, str]:
        """Nothing else of a request reaches the study, whose settings can hold code."""
        epochs = str((self.config() | request)["max_epochs"])
        if not (epochs.isdecimal() and int(epochs)):
            raise InputError("max_epochs is a whole number from 1.")
        return {"model": str(retrain(self.worklist, int(epochs)))}


def _chosen(options: dict[str, Any], name: Any) -> Any:
    if str(name) not in options:
        raise InputError(f"There is no {name!r}. {suggest(str(name), options)}")
    return options[name]
