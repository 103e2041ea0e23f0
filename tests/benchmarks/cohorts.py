"""Cohorts of any size for timing. Their images are small, so that thousands can be drawn in minutes."""

import numpy as np
from scipy.ndimage import gaussian_filter

from monai_breast.data.files import write_csv
from monai_breast.phantoms import chest_ct, mammograms
from tests.mri_files import BOX, dce_values, grid, write_nifti

PAPER_CASES = {"baa_mil": 89, "cem": 1000, "cbm": 1700}


def write_cohort(bundle, folder, cases):
    if bundle == "baa_mil":
        return chest_ct.write_cohort(folder, cases, size=512)
    if bundle == "cem":
        return mammograms.write_cohort(folder, cases // 4, height=384)
    return _write_lesions(folder / f"{cases}_lesions", cases)


def _write_lesions(folder, cases):
    """A ball in noise, whose one other scan stands for T2, DWI and ADC."""
    if (manifest := folder / "manifest.csv").exists():
        return manifest
    folder.mkdir(parents=True)
    (affine, positions), rows = grid(shape=(36, 28, 14)), []
    for number in range(cases):
        random, label = np.random.default_rng(number), number % 2
        tissue = 60 * gaussian_filter(random.normal(size=positions.shape[:3]), 0.7)
        dce = dce_values(positions, (100, 250, 260 - 40 * label * random.random())) + tissue[..., None]
        write_nifti(folder / f"{number}_dce.nii", dce, affine)
        write_nifti(folder / f"{number}.nii", 8 * dce[..., 1], affine)
        row = {"patient_id": f"synthetic-{number}", "label": label, "dce": f"{number}_dce.nii", "synthetic": "yes"}
        row |= dict.fromkeys(("t2", "dwi", "adc"), f"{number}.nii") | {"box": " ".join(map(str, BOX))}
        rows.append(row | {"concepts": f"shape.{random.choice(['oval', 'irregular'])}"})
    write_csv(manifest, list(rows[0]), rows)
    return manifest
