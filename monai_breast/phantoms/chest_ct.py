"""Chest CT phantoms: fat, muscle, ribs, spine, lungs, heart, breasts and table, with an optional enhancing mass.

Lengths are millimetres from the centre of the chest: x to the patient's left, y to the back, z to the head.
"""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from monai_breast.data.files import write_csv

_AIR, _LUNG, _FAT, _GLAND, _MUSCLE, _BONE = -1000, -840, -100, 5, 50, 550
_FIELD_MM = 420.0
_WINDOW_LOW, _WINDOW_WIDTH = -160, 400


@dataclass(frozen=True)
class Chest:
    """One patient. Build, breast size, density and enhancement vary far more than a mass changes the mean."""

    seed: int
    half_width: float
    half_depth: float
    fat: float
    breast: float
    breast_angle: float
    density: float
    blood: float
    offset: float
    lesion_side: int  # +1 on the left, -1 on the right, 0 for none
    lesion_radius: float
    lesion_shift: float
    lesion_z: float
    lesion_hounsfield: float

    @classmethod
    def random(cls, seed: int, malignant: bool) -> "Chest":
        """The same seed gives the same anatomy, with or without the mass."""
        draw = np.random.default_rng(seed).uniform
        return cls(
            seed=seed,
            half_width=draw(115, 140),
            half_depth=draw(80, 100),
            fat=draw(6, 20),
            breast=draw(28, 45),
            breast_angle=draw(0.5, 0.8),
            density=draw(0.1, 0.6),
            blood=draw(120, 300),
            offset=draw(-12, 12),
            lesion_side=(1 if draw() < 0.5 else -1) * malignant,
            lesion_radius=draw(12, 19),
            lesion_shift=draw(-0.15, 0.15),
            lesion_z=draw(-20, 20),
            lesion_hounsfield=draw(115, 170),
        )

    def breast_centre(self, side: int, shift: float = 0.0) -> tuple[float, float]:
        angle, out = self.breast_angle + shift, 8 + (self.fat + self.breast) * 0.45
        return side * (self.half_width + out) * np.sin(angle), -(self.half_depth + out) * np.cos(angle)

    def slice(self, z: float, size: int = 256) -> np.ndarray:
        """An axial slice in Hounsfield units, anterior up. The breasts lie within 70 mm of z = 0."""
        random = np.random.default_rng([self.seed, round(z * 10) + 100_000])
        axis = ((np.arange(size) + 0.5) / size - 0.5).astype(np.float32) * _FIELD_MM
        x, y = axis[None, :], axis[:, None] - 10

        def ellipse(cx: float, cy: float, rx: float, ry: float) -> np.ndarray:
            return ((x - cx) / rx) ** 2 + ((y - cy) / ry) ** 2 < 1

        def texture(grain_mm: float) -> np.ndarray:
            noise = random.standard_normal((round(_FIELD_MM / grain_mm),) * 2, dtype=np.float32)
            return cv2.resize(noise, (size, size), interpolation=cv2.INTER_CUBIC)

        a, b = self.half_width, self.half_depth
        around, reach = np.arctan2(x / a, -y / b), np.hypot(x / a, y / b)
        fullness = max(0.0, 1 - (z / 70) ** 2)
        mounds = np.exp(-(((np.abs(around) - self.breast_angle) / 0.42) ** 2)) * self.breast * fullness
        outside = (reach - 1) * np.hypot(a * np.sin(around), b * np.cos(around))  # from the ribs
        skin = 8 + self.fat + mounds

        image = np.full((size, size), _AIR, dtype=np.float32)
        image[(np.abs(y - b - self.fat - 32 + x**2 / 1500) < 1.5) & (np.abs(x) < 190)] = 200  # table
        image[outside < skin] = 20
        image[outside < skin - 2] = _FAT
        gland = (outside > 14) & (outside < skin - 7) & (mounds > 10) & (texture(6) > 1.3 - 2.4 * self.density)
        image[gland] = _GLAND
        image[(outside < 8) | ((outside < 6 + self.fat * 0.7) & (np.abs(around) > 2.0))] = _MUSCLE
        image[(np.abs(outside + 1) < 4) & (np.cos(np.abs(around) * 13 + z / 5) > 0.2) & (np.abs(around) > 0.45)] = _BONE

        inflation = np.sqrt(np.clip(min((150 - z) / 90, (z + 110) / 60), 0, 1))
        if inflation > 0:
            for side in (-1, 1):
                lung = ellipse(side * a * 0.52, 0, a * 0.46 * inflation, b * 0.98 * inflation) & (outside < -6)
                image[lung] = np.where(texture(4)[lung] > 2.1, _MUSCLE, _LUNG)
        if abs(z + 15) < 65:
            heart = ellipse(14, -b * 0.3, a * 0.4, b * 0.48)
            image[heart] = 70
            image[ellipse(10, -b * 0.3, a * 0.31, b * 0.37)] = self.blood
        image[ellipse(22, b * 0.28, 12, 12)] = self.blood
        image[ellipse(0, -b, 15, 6)] = _BONE  # breastbone
        spine = ellipse(0, b * 0.52, 18, 16) | ellipse(0, b * 0.52 + 25, 24, 11) | ellipse(0, b * 0.52 + 38, 4, 14)
        image[spine] = 300 + 160 * texture(4)[spine]
        image[ellipse(0, b * 0.52 + 23, 8, 7)] = 30  # spinal canal

        if self.lesion_side and abs(z - self.lesion_z) < self.lesion_radius:
            cx, cy = self.breast_centre(self.lesion_side, self.lesion_shift)
            spikes = 1 + 0.15 * np.sin(7 * np.arctan2(y - cy, x - cx) + self.seed)
            radius = np.sqrt(self.lesion_radius**2 - (z - self.lesion_z) ** 2) * spikes
            image[(np.hypot(x - cx, y - cy) < radius) & (outside > 4) & (outside < skin)] = self.lesion_hounsfield
        noise = np.random.default_rng([self.seed, round(z * 10) + 200_000]).normal(self.offset, 10, image.shape)
        return (cv2.GaussianBlur(image, (0, 0), 0.6) + noise).astype(np.int16)


def write_cohort(folder: str | Path, patients: int = 100, size: int = 256) -> Path:
    """Write PNG slices like the paper's (2 to 7 a patient, 3.4 on average, through the mass), and return the manifest.

    Half of the patients have a mass. A cohort that is already there is left as it is.
    """
    folder = Path(folder) / f"{patients}_patients"
    manifest = folder / "manifest.csv"
    if manifest.is_file():
        return manifest
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    counts = np.random.default_rng(0).choice(range(2, 8), patients, p=(0.27, 0.33, 0.22, 0.1, 0.05, 0.03))
    for index, count in enumerate(counts):
        chest, patient = Chest.random(index, malignant=index % 2 == 1), f"synthetic-{index:03d}"
        for place, z in enumerate(chest.lesion_z + np.linspace(-0.5, 0.5, count) * chest.lesion_radius, start=1):
            grey = np.clip((chest.slice(z, size) - _WINDOW_LOW) / _WINDOW_WIDTH * 255, 0, 255).astype(np.uint8)
            name = f"{patient}_{place}.png"
            (folder / name).write_bytes(cv2.imencode(".png", grey)[1].tobytes())
            rows.append({"patient_id": patient, "label": index % 2, "image": name, "synthetic": "yes"})
    write_csv(manifest, list(rows[0]), rows)
    return manifest
