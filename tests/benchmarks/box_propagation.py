"""Boxes carried from a contrast image to T2, DWI and ADC of clinical sizes, from the files to the network's cubes."""

import json

import nibabel
import numpy as np
import torch
from monai.transforms import Compose
from scipy.ndimage import zoom
from scipy.spatial.transform import Rotation

from monai_breast.transforms.lesion_crop import CropLesiond
from monai_breast.transforms.mri_sequences import LoadBoxd, LoadSequencesd

TILT = Rotation.from_euler("x", 8, degrees=True).as_matrix()
GRIDS = {
    "ce": ((448, 448, 160), np.diag([0.76, 0.76, 1.1])),
    "t2": ((384, 384, 44), np.diag([0.9, -0.9, 4])),
    "dwi": ((192, 192, 40), TILT @ np.diag([1.8, 1.8, 4])),
    "adc": ((192, 192, 40), TILT @ np.diag([1.8, 1.8, 4])),
}
BOXES = [[-90, -60, -10, -68, -42, 6], [55, -80, 12, 85, -55, 40]]


def prepare(folder):
    random, paths = np.random.default_rng(0), {name: str(folder / f"{name}.nii") for name in GRIDS}
    for name, (shape, axes) in GRIDS.items():
        affine = nibabel.affines.from_matvec(axes, -axes @ np.divide(shape, 2))
        values = zoom(random.uniform(400, 2000, (32, 32, 12)), np.divide(shape, (32, 32, 12)), np.int16, order=1)
        nibabel.save(nibabel.Nifti1Image(values, affine), paths[name])
    (folder / "job.json").write_text(json.dumps([paths | {"box": box} for box in BOXES]))


def run(folder):
    steps = Compose([LoadSequencesd(), LoadBoxd(), CropLesiond(size=64, margin=5)])
    lesions = map(steps, json.loads((folder / "job.json").read_text()))
    torch.save([torch.cat([lesion[name] for name in GRIDS]) for lesion in lesions], folder / "ours.pt")


def compare(folder):
    """The baseline crops at whole voxels, so the cubes only come close."""
    for ours, plain in zip(torch.load(folder / "ours.pt"), torch.load(folder / "plain.pt"), strict=True):
        assert (ours.float() - plain).abs().mean() < 3
