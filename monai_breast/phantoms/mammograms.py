"""Generated contrast-enhanced mammograms with known outlines. They test the software, never its accuracy."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from monai_breast.data.files import write_csv

_CONCEPTS = {
    "malignant": "shape.irregular; margin.spiculated",
    "benign": "shape.round; margin.circumscribed",
    "normal": "no shape.irregular; no shape.round; no margin.spiculated; no margin.circumscribed",
}


@dataclass(frozen=True)
class Anatomy:
    """One view with the chest wall on the left. `thickness` falls from 1 to 0 towards the skin."""

    tissue: np.ndarray
    muscle: np.ndarray
    abdomen: np.ndarray
    thickness: np.ndarray

    @property
    def breast(self) -> np.ndarray:
        return self.tissue & ~self.muscle & ~self.abdomen


def draw_anatomy(random: np.random.Generator, view: str, height: int = 384, width: int = 256) -> Anatomy:
    y, x = np.linspace(0, 1, height)[:, None], np.linspace(0, 1, width)[None]
    depth, oblique = random.uniform(0.55, 0.9), view == "MLO"
    middle = random.uniform(0.52, 0.6) if oblique else random.uniform(0.47, 0.53)
    reach = random.uniform(0.28, 0.33) if oblique else random.uniform(0.36, 0.45)
    skin = depth * np.sqrt(np.clip(1 - ((y - middle) / reach) ** 2, 0, None))
    muscle = abdomen = np.zeros((height, width), dtype=bool)
    if oblique:
        axilla = random.uniform(0.45, 0.65) * depth
        skin = np.where(y < middle, axilla + (depth - axilla) * np.sin(y / middle * np.pi / 2) ** 2, skin)
        down = y / random.uniform(0.4, 0.68)
        muscle = x < axilla * random.uniform(0.55, 0.9) * (1 - down) * (1 + random.uniform(-0.2, 0.5) * down)
        muscle &= down < 1
        abdomen = (x >= skin) & (x < random.choice([0, 0.1]) + random.uniform(0, 1.2) * (y - middle - reach))
        abdomen &= y > middle
    tissue = (x < skin) | abdomen
    inwards = cv2.distanceTransform(tissue.view(np.uint8), cv2.DIST_L2, 5) / (random.uniform(0.06, 0.12) * height)
    return Anatomy(tissue, muscle, abdomen, np.sqrt(1 - (1 - np.minimum(inwards, 1)) ** 2))


def texture(random: np.random.Generator, shape: tuple[int, ...], cells: int) -> np.ndarray:
    """Smooth noise of about unit spread, with that many blobs from top to bottom."""
    coarse = random.normal(size=(cells, max(2, cells * shape[1] // shape[0])))
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)


def draw_recombined(random: np.random.Generator, anatomy: Anatomy, finding: str) -> tuple[np.ndarray, np.ndarray]:
    """8-bit pixels, and the lesion's mask. A `malignant` mass is bright and spiked, a `benign` one faint and round."""
    shape = anatomy.tissue.shape
    level = random.uniform(50, 85) + 3 * texture(random, shape, 5) + 2 * texture(random, shape, 60)
    level += 14 * anatomy.muscle
    lesion = np.zeros(shape, dtype=bool)
    if finding != "normal":
        radius = random.uniform(0.08, 0.12) * shape[0]
        room = cv2.distanceTransform(np.pad(anatomy.breast, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
        row, column = random.choice(np.argwhere(room > min(1.5 * radius, 0.8 * room.max())))
        y, x = np.ogrid[-row : shape[0] - row, -column : shape[1] - column]
        malignant = finding == "malignant"
        spikes = 0.3 * malignant * np.sin(random.integers(6, 11) * np.arctan2(y, x) + random.uniform(0, 7))
        lesion = np.hypot(y, x) < radius * (1 + spikes) * (1 if malignant else 0.35)
        gain = random.uniform(70, 130) if malignant else random.uniform(15, 35)
        level += gain * cv2.GaussianBlur(lesion.astype(float), (0, 0), 1.5)
    pixels = (level * (0.6 + 0.4 * anatomy.thickness) + random.normal(0, 4, shape)) * anatomy.tissue
    return pixels.clip(0, 255).astype(np.uint8), lesion


def write_cohort(folder: str | Path, patients: int = 100, height: int = 384) -> Path:
    """Write four views of each patient, and return the manifest.

    Half of the patients have a cancer in one breast. A cohort that is already there is left as it is.
    """
    folder, rows = Path(folder) / f"{patients}_patients", []
    manifest = folder / "manifest.csv"
    if manifest.is_file():
        return manifest
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(patients):
        random, patient = np.random.default_rng(number), f"synthetic-{number:03d}"
        findings = [str(random.choice(["normal", "benign"])) for _ in "LR"]
        if number % 2:
            findings[random.integers(2)] = "malignant"
        for side, finding in zip("LR", findings, strict=True):
            for view in ("CC", "MLO"):
                pixels, _ = draw_recombined(random, draw_anatomy(random, view, height, height * 2 // 3), finding)
                name = f"{patient}_{side}_{view}.png"
                (folder / name).write_bytes(cv2.imencode(".png", pixels[:, :: 1 if side == "L" else -1])[1].tobytes())
                place = {"patient_id": patient, "image": name, "side": side, "view": view}
                rows.append(place | {"label": finding, "concepts": _CONCEPTS[finding]})
    write_csv(manifest, [*rows[0], "synthetic"], (row | {"synthetic": "yes"} for row in rows))
    return manifest
