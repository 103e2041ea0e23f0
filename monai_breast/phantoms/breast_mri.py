"""A synthetic cohort of breast MRI lesions. Their label shows only through their concepts, which are really drawn."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from os import cpu_count
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from scipy.ndimage import affine_transform, gaussian_filter
from scipy.spatial.transform import Rotation
from scipy.special import expit

from monai_breast.data.files import write_csv, write_json, write_text
from monai_breast.phantoms.lesion_shapes import SIDE, draw_mass, texture
from monai_breast.phantoms.report_texts import draft_report
from monai_breast.progress import progress

# The chance of each concept in a benign and in a malignant lesion.
_CHANCES = {
    "shape": {"oval": (0.4, 0.12), "round": (0.25, 0.15), "lobular": (0.22, 0.2), "irregular": (0.13, 0.53)},
    "margin": {"circumscribed": (0.7, 0.12), "irregular": (0.22, 0.4), "spiculated": (0.08, 0.48)},
    "enhancement": {
        "homogeneous": (0.42, 0.1),
        "heterogeneous": (0.18, 0.42),
        "rim": (0.08, 0.42),
        "dark_internal_septations": (0.32, 0.06),
    },
    "initial": {"slow": (0.35, 0.08), "medium": (0.4, 0.3), "fast": (0.25, 0.62)},
    "delayed": {"persistent": (0.6, 0.12), "plateau": (0.28, 0.35), "washout": (0.12, 0.53)},
}
_SIGNALS = {"t2_hyperintensity": (0.65, 0.2), "restricted_diffusion": (0.15, 0.85)}
_RISE = {"slow": (0.28, 0.38), "medium": (0.62, 0.85), "fast": (1.2, 1.8)}
_CHANGE = {"persistent": (0.2, 0.35), "plateau": (-0.02, 0.04), "washout": (-0.24, -0.17)}
_UNMENTIONED = 0.08
_FIELD_MM, _TISSUE_SIDE = 96, 48
_COLUMNS = ("patient_id", "case_id", "label", "dce", "t2", "dwi", "adc", "box", "concepts", "birads", "cohort")


def write_cohort(folder: str | Path, patients: int = 220) -> Path:
    """Write the exams, and return the manifest. A cohort that is already there is left as it is.

    Every tenth patient has a second lesion. From 100 patients, an eighth come from two external sites.
    """
    folder = Path(folder) / f"{patients}_patients"
    manifest = folder / "manifest.csv"
    if not manifest.is_file():
        lesions = [(patient, lesion) for patient in range(patients) for lesion in range(1 + (patient % 10 == 9))]
        external = patients - patients // 8 * (patients >= 100)
        with ThreadPoolExecutor(min(4, cpu_count() or 1)) as pool:
            written = pool.map(lambda pair: _write_lesion(folder, *pair, external=pair[0] >= external), lesions)
            rows = list(progress(written, "Drawing phantoms", len(lesions)))
        write_csv(manifest, [*_COLUMNS, "report", "synthetic"], (row | {"synthetic": "yes"} for row in rows))
    return manifest


def _write_lesion(folder: Path, patient: int, lesion: int, *, external: bool) -> dict[str, Any]:
    random, label = np.random.default_rng([patient, lesion]), (patient + lesion) % 2
    drawn = {
        group: str(random.choice(list(chances), p=[both[label] for both in chances.values()]))
        for group, chances in _CHANCES.items()
    }
    signals = {name: bool(random.random() < both[label]) for name, both in _SIGNALS.items()}
    name = f"synthetic-{patient:03d}-{lesion + 1}"
    (folder / name).mkdir(parents=True, exist_ok=True)
    cells = _write_exam(folder / name, random, drawn, signals, size=random.uniform(15, 30) + 1.5 * label)
    stated = [f"{group}.{drawn[group]}" for group in ("shape", "margin", "enhancement")]
    stated += [f"{'no ' * (not present)}signal.{signal}" for signal, present in signals.items()]
    stated = [finding for finding in stated if random.random() > _UNMENTIONED]
    category = random.choice(["3", "4", "5"], p=[(0.5, 0.48, 0.02), (0.03, 0.55, 0.42)][label])
    truth = ("benign", "malignant")[label]
    return {column: f"{name}/{cell}" if cell.endswith((".gz", ".json")) else cell for column, cell in cells.items()} | {
        "patient_id": f"synthetic-{patient:03d}",
        "case_id": name,
        "label": truth,
        "concepts": "; ".join(stated),
        "report": draft_report(random, stated, cells["side"], truth),
        "birads": category,
        "cohort": f"external {'AB'[patient // 2 % 2]}" if external else "internal",
    }


def _write_exam(
    folder: Path, random: np.random.Generator, drawn: dict[str, str], signals: dict[str, bool], size: float
) -> dict[str, str]:
    """Each sequence has its own grid, and the patient moves a little between them."""
    filled, uptake = draw_mass(random, drawn["shape"], drawn["margin"], drawn["enhancement"])
    inside = np.argwhere(filled > 0.5)
    step = size / (np.ptp(inside, axis=0).max() + 1)
    centre = np.array([random.choice([-1, 1]) * random.uniform(60, 100), *random.uniform(-60, 0, 2)])
    low, high = (centre + step * (edge - (SIDE - 1) / 2) for edge in (inside.min(0) - 0.5, inside.max(0) + 0.5))
    mass_grid = _grid(centre, np.eye(3) * step, (SIDE,) * 3)
    glands = expit(2.5 * texture(random, 7, _TISSUE_SIDE) - 0.5)
    tissue_grid = _grid(centre, np.eye(3) * _FIELD_MM / _TISSUE_SIDE, (_TISSUE_SIDE,) * 3)

    def scan(axes: np.ndarray, shape: Sequence[int], movement: float) -> tuple[np.ndarray, partial[np.ndarray]]:
        grid = _grid(centre + random.uniform(-4, 4, 3), axes, shape)
        moved = grid.copy()
        moved[:3, 3] += random.uniform(-movement, movement, 3)
        return grid, partial(_sampled, grid=moved, shape=shape)

    def save(name: str, values: np.ndarray, grid: np.ndarray, noise: float, dtype: Any = np.uint8) -> str:
        noisy = (values + noise * random.standard_normal(values.shape, dtype=np.float32)).clip(1, np.iinfo(dtype).max)
        image = nibabel.Nifti1Image(noisy.round().astype(dtype), np.diag([-1, -1, 1, 1]) @ grid)
        image.header.set_xyzt_units("mm", "sec")
        image.header["pixdim"][4] = 150
        nibabel.save(image, folder / f"{name}.nii.gz")
        return f"{name}.nii.gz"

    grid, sample = scan(np.diag([0.85, 0.85, 1.2]), (72, 72, 50), 0)
    tissue, mass, enhancing = sample(glands, tissue_grid), sample(filled, mass_grid), sample(filled * uptake, mass_grid)
    before = (22 + 14 * tissue) * (1 - mass) + 62 * mass
    early = 1 + random.uniform(*_RISE[drawn["initial"]])
    course = np.linspace(early, early * (1 + random.uniform(*_CHANGE[drawn["delayed"]])), 3) - 1
    # The core that does not enhance is darker throughout, or a slow lesion would show no pattern.
    before -= 30 * (mass - enhancing)
    phases = [before + 62 * rise * enhancing + 2 * n * tissue * (1 - mass) for n, rise in enumerate((0, *course))]
    cells = {"dce": save("dce", np.stack(phases, axis=-1), grid, 1.2), "side": "left" if centre[0] > 0 else "right"}

    grid, sample = scan(np.array([[0, 0, -2.5], [1.1, 0, 0], [0, -1.1, 0]]), (64, 64, 28), 2)
    tissue, mass = sample(glands, tissue_grid), sample(filled, mass_grid)
    level = random.uniform(165, 220) if signals["t2_hyperintensity"] else random.uniform(60, 100)
    cells["t2"] = save("t2", (30 + 70 * tissue) * (1 - mass) + level * mass, grid, 5)

    tilt = Rotation.from_euler("xz", random.uniform(-15, 15, 2), degrees=True).as_matrix()
    grid, sample = scan(tilt @ np.diag([-1.8, 1.8, 3.0]), (40, 40, 24), 2.5)
    tissue, mass = sample(glands, tissue_grid), sample(filled, mass_grid)
    own = random.uniform(0.7, 1.1) if signals["restricted_diffusion"] else random.uniform(1.35, 1.9)
    adc, unweighted = (1.3 + 0.6 * tissue) * (1 - mass) + own * mass, (50 + 130 * tissue) * (1 - mass) + 230 * mass
    cells["dwi"] = save("dwi", np.stack([unweighted, unweighted * np.exp(-0.8 * adc)], axis=-1), grid, 2)
    write_text(folder / "dwi.bval", "0 800\n")
    cells["adc"] = save("adc", 1000 * adc, grid, 60, np.int16) if random.random() < 0.5 else ""

    low, high = low - random.uniform(0, 1.5, 3), high + random.uniform(0, 1.5, 3)
    if random.random() < 0.5:
        return cells | {"box": " ".join(f"{end:.1f}" for end in (*low, *high))}
    roi = {"type": "ROI", "coordinateSystem": "LPS", "center": list((low + high) / 2), "size": list(high - low)}
    write_json(folder / "box.mrk.json", {"markups": [roi]})
    return cells | {"box": "box.mrk.json"}


def _grid(centre: np.ndarray, axes: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """From an index to LPS millimetres."""
    affine = np.eye(4)
    affine[:3] = np.column_stack([axes, centre - axes @ (np.subtract(shape, 1) / 2)])
    return affine


def _sampled(field: np.ndarray, own_grid: np.ndarray, grid: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    to_field = np.linalg.inv(own_grid) @ grid
    averaged = gaussian_filter(field.astype(np.float32), 0.3 * np.linalg.norm(to_field[:3, :3], axis=1))
    return affine_transform(averaged, to_field, output_shape=tuple(shape), order=1)
