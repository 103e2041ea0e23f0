"""What a model says about one case."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    """What a concept bottleneck says about one concept.

    Attributes:
        source: `predicted`; `measured` from the kinetics; or `corrected` by the user. There is no call if it is
            `untrained`, or `unseen` since the lesion lacks the sequence that shows it.
        confidence: The probability that it is present.
        contribution: To the logit of the lesion's probability. Positive is towards malignancy.
    """

    concept: str
    source: str
    present: bool | None
    confidence: float | None
    contribution: float


@dataclass(frozen=True)
class Prediction:
    """A calibrated probability and a call, or the reason why there is none.

    Attributes:
        call: 1 for malignant.
        score: The members' mean output, before calibration. A study's `predictions.csv` is on this scale.
        doubts: About the preparation of a case that was scored all the same.
        picture: A JPEG of what the member nearest to the mean responded to.
        findings: A concept bottleneck's. Their contributions and `base` add up to the logit of `probability`.
    """

    probability: float | None = None
    call: int | None = None
    score: float | None = None
    member_scores: tuple[float, ...] = ()
    reason: str = ""
    doubts: tuple[str, ...] = ()
    picture: bytes | None = None
    about_picture: str = ""
    findings: tuple[Finding, ...] = ()
    base: float | None = None

    @classmethod
    def refused(cls, problems: Iterable[str]) -> "Prediction":
        return cls(reason=" ".join(problems))

    @property
    def status(self) -> str:
        return "cannot assess" if self.probability is None else "ok"
