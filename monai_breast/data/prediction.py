"""What a model says about one case."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Prediction:
    """A calibrated probability and a call, or the reason why there is none.

    Attributes:
        call: 1 for malignant.
        score: The members' mean output, before calibration. A study's `predictions.csv` is on this scale.
        doubts: About the preparation of a case that was scored all the same.
        picture: A JPEG of what the member nearest to the mean responded to.
    """

    probability: float | None = None
    call: int | None = None
    score: float | None = None
    member_scores: tuple[float, ...] = ()
    reason: str = ""
    doubts: tuple[str, ...] = ()
    picture: bytes | None = None
    about_picture: str = ""

    @classmethod
    def refused(cls, problems: Iterable[str]) -> "Prediction":
        return cls(reason=" ".join(problems))

    @property
    def status(self) -> str:
        return "cannot assess" if self.probability is None else "ok"
