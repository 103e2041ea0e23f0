"""What the bundles' saliency figures share."""

from collections.abc import Mapping
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from monai_breast.data.files import replacing
from monai_breast.data.manifest import describe_rows


class Explain:
    """Draws a fold's highest-scoring malignant case and its worst prediction, so that failures are shown too.

    Attributes:
        about: How to read the figure.
        method: The name of its maps.
    """

    about, method = "", "Grad-CAM"
    synthetic: bool

    def draw(self, case: Mapping[str, Any]) -> Figure:
        raise NotImplementedError

    @property
    def caption(self) -> str:
        scale = "Grad-CAM is scaled to its own peak, so it shows one even for a low score. "
        return scale * (self.method == "Grad-CAM") + self.about

    def finished(self, figure: Figure, maps: np.ndarray, key_at: float, key_height: float = 0.04) -> Figure:
        key = f"{self.method} {'runs from clear (none) through red to yellow (most)' if maps.any() else 'is zero'}"
        figure.text(key_at, key_height, key, ha="center", color="dimgrey")
        if self.synthetic:
            figure.text(0.99, key_height, "synthetic", color="firebrick", ha="right")
        return figure

    def jpeg(self, case: Mapping[str, Any]) -> bytes:
        buffer = BytesIO()
        self.draw(case).savefig(buffer, format="jpeg", dpi=90, pil_kwargs={"quality": 88})
        return buffer.getvalue()

    def __call__(self, dataset: Any, probability: np.ndarray, folder: Path) -> list[dict[str, str]]:
        label = np.array([case["label"] for case in dataset.data])
        chosen = {int(np.argmax(2 * label + probability)): "Highest-scoring malignant case"} if label.any() else {}
        chosen.setdefault(int(np.argmax(np.abs(label - probability))), "Worst prediction")
        figures = []
        for number, (index, title) in enumerate(chosen.items()):
            case, name = dataset[index], f"saliency_{number}.jpg"
            with replacing(folder / name) as partial:
                partial.write_bytes(self.jpeg(case))
            truth = ("non-malignant", "malignant")[label[index]]
            facts = f"manifest {describe_rows(case['rows'])}, {truth}, probability {probability[index]:.2f}"
            figures.append({"file": name, "caption": f"{title}: {facts}.", "about": self.about})
        return figures
