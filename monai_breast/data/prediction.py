"""What a model says about one case."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any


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
class Views:
    """Slices through a lesion's box, the same for each sequence.

    Attributes:
        edges: The patient's directions at the left, top, right and bottom of a picture.
        box_shares: The box's width and height, as shares of the square field that it is centred in.
        slices: JPEGs by sequence.
        key_image: A JPEG of the middle slices side by side, with the box.
    """

    plane: str
    edges: str
    field_mm: float
    box_shares: list[float]
    slices: dict[str, list[bytes]]
    key_image: bytes


@dataclass(frozen=True)
class Lesion:
    """What an MRI lesion's report needs beside the probability.

    Attributes:
        side: `left`, `right`, or None if it is unclear.
        decision: A concept bottleneck's last layers and their input, from which its page decides again.
    """

    side: str | None
    side_source: str
    size_mm: list[float]
    centre_lps_mm: list[float]
    kinetics: dict[str, Any]
    views: Views | None
    decision: dict[str, Any]


@dataclass(frozen=True)
class Prediction:
    """A calibrated probability and a call, or the reason why there is none.

    Attributes:
        call: 1 for malignant.
        score: The members' mean output, before calibration. A study's `predictions.csv` is on this scale.
        read_with: The images of a mammogram's exam that had a part in its score, in words.
        alone: Its probability without them.
        doubts: About the preparation of a case that was scored all the same.
        picture: A JPEG of what the member nearest to the mean responded to.
        findings: A concept bottleneck's. Their contributions and `base` add up to the logit of `probability`.
    """

    probability: float | None = None
    call: int | None = None
    score: float | None = None
    member_scores: tuple[float, ...] = ()
    read_with: str = ""
    alone: float | None = None
    reason: str = ""
    doubts: tuple[str, ...] = ()
    picture: bytes | None = None
    about_picture: str = ""
    findings: tuple[Finding, ...] = ()
    base: float | None = None
    lesion: Lesion | None = None

    @classmethod
    def refused(cls, problems: Iterable[str]) -> "Prediction":
        return cls(reason=" ".join(problems))

    def without_rows(self) -> "Prediction":
        """For a case that comes from no sheet. The readers name a case by its row."""
        return replace(self, reason=re.sub(r"\brow \d+: ", "", self.reason))

    @property
    def status(self) -> str:
        return "cannot assess" if self.probability is None else "ok"
