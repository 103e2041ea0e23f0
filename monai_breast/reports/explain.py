"""What the bundles' saliency figures share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from monai_breast.data.files import write_bytes
from monai_breast.data.manifest import describe_rows
from monai_breast.reports.pictures import GREY, RED, jpeg, write

_LEAST_WIDTH, _KEY_HEIGHT = 630, 30


class Explain:
    """Draws a fold's highest-scoring malignant case and its worst prediction, so that failures are shown too.

    Attributes:
        about: How to read the figure.
        method: The name of its maps.
    """

    about, method = "", "Grad-CAM"
    synthetic: bool

    def draw(self, case: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        """The BGR picture, and the maps in it."""
        raise NotImplementedError

    @property
    def caption(self) -> str:
        scale = "Grad-CAM is scaled to its own peak, so it shows one even for a low score. "
        return scale * (self.method == "Grad-CAM") + self.about

    def jpeg(self, case: Mapping[str, Any]) -> bytes:
        picture, maps = self.draw(case)
        margin = max(4, (_LEAST_WIDTH - picture.shape[1]) // 2)
        picture = np.pad(picture, ((0, _KEY_HEIGHT), (margin, margin), (0, 0)), constant_values=255)
        base, width = len(picture) - 10, picture.shape[1]
        if maps.size:
            key = "runs from clear (none) through red to yellow (most)" if maps.any() else "is zero"
            write(picture, f"{self.method} {key}", width / 2 - 40 * self.synthetic, base, colour=GREY)
        if self.synthetic:
            write(picture, "synthetic", width - 44, base, colour=RED)
        return jpeg(picture)

    def __call__(self, dataset: Any, probability: np.ndarray, folder: Path) -> list[dict[str, str]]:
        label = np.array([case["label"] for case in dataset.data])
        chosen = {int(np.argmax(2 * label + probability)): "Highest-scoring malignant case"} if label.any() else {}
        chosen.setdefault(int(np.argmax(np.abs(label - probability))), "Worst prediction")
        figures = []
        for number, (index, title) in enumerate(chosen.items()):
            case, name = dataset[index], f"saliency_{number}.jpg"
            write_bytes(folder / name, self.jpeg(case))
            truth = ("non-malignant", "malignant")[label[index]]
            facts = f"manifest {describe_rows(case['rows'])}, {truth}, probability {probability[index]:.2f}"
            figures.append({"file": name, "caption": f"{title}: {facts}.", "about": self.about, "method": self.method})
        return figures
