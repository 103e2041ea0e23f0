"""What a model adds to annotation: reports, and the order of least certainty."""

from concurrent.futures import Future, ThreadPoolExecutor, wait
from threading import Lock
from typing import Any

from monai_breast.data.annotations import file_name
from monai_breast.data.categories import read_rules
from monai_breast.data.prediction import Prediction
from monai_breast.errors import InputError
from monai_breast.reports.case_pages import lesion_answer, prediction_row
from monai_breast.reports.structured import LesionReporter
from monai_breast.serving.label.retraining import trained_models
from monai_breast.serving.label.worklist import Worklist
from monai_breast.serving.predictor import Predictor

_PATIENCE_SECONDS = 30


class Assistant:
    """Uses the model that it was given, or else the latest round's. A round that ends later takes over."""

    def __init__(self, worklist: Worklist) -> None:
        self.worklist, options = worklist, worklist.options
        self.rules = read_rules(options.rules)
        self._passed_over = len(trained_models(options.folder)) if options.model else 0
        self._loaded: tuple[Any, Any] = (None, None)
        self._scores: dict[str, Future[float | None]] = {}
        self._background, self._one_at_a_time = ThreadPoolExecutor(1), Lock()

    def model(self) -> Any:
        options = self.worklist.options
        return [options.model, *trained_models(options.folder)[self._passed_over :]][-1]

    def predictor(self) -> Predictor:
        if (model := self.model()) is None:
            raise InputError("There is no model yet. Train one, or start the server with --model.")
        if model != self._loaded[0]:
            predictor = Predictor(model, self.worklist.options.device)
            if not predictor.lesions:
                raise InputError(f"Boxes are for MRI models, and this one is of {predictor.record['bundle']}.")
            for score in self._scores.values():
                score.cancel()
            self._loaded, self._scores = (model, predictor), {}
        return self._loaded[1]

    def report(self, case_id: str) -> dict[str, Any]:
        """The structured report, and the path of its page; or why there is none."""
        predictor = self.predictor()
        one, marks = self._predict(predictor, case_id, True), predictor.marks(synthetic=self.worklist.synthetic)
        if not (one.lesion and predictor.lesions):
            return prediction_row(case_id, one, marks)
        page = self.worklist.folder.root / "reports" / f"{file_name(case_id)}.html"
        reporter = LesionReporter(predictor.record, predictor.lesions.bank, marks, self.rules)
        return lesion_answer(one, reporter.write(page, case_id, one)) | {"page": str(page)}

    def by_uncertainty(self) -> list[str]:
        """The waiting cases, from the probability nearest to 0.5. Those that take too long to score come last."""
        predictor, waiting = self.predictor(), self.worklist.waiting()
        if fresh := [case_id for case_id in waiting if case_id not in self._scores]:
            self._scores |= {case_id: self._background.submit(self._score, predictor, case_id) for case_id in fresh}
            wait(self._scores.values(), _PATIENCE_SECONDS)
        known = {name: one.result() for name, one in self._scores.items() if one.done()}
        return sorted(waiting, key=lambda name: 1 if (score := known.get(name)) is None else abs(score - 0.5))

    def close(self) -> None:
        self._background.shutdown(cancel_futures=True)

    def _score(self, predictor: Predictor, case_id: str) -> float | None:
        return self._predict(predictor, case_id, False).probability

    def _predict(self, predictor: Predictor, case_id: str, explain: bool) -> Prediction:
        """Of its saved box, or else of the proposal."""
        case = self.worklist.case(case_id)
        try:
            box = case["box"] or self.worklist.proposed_box(case_id)
        except InputError as error:
            return Prediction.refused(error.args)
        with self._one_at_a_time:
            return predictor(case | {"box": box}, explain=explain)
