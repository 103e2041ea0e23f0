"""A CT series of 300 slices of 512 x 512, from its folder to Hounsfield units in order."""

import numpy as np
from pydicom import DataElement

from monai_breast.data.images import read_image
from tests.dicom_files import ct_slice, save

SLICES = 300


def prepare(folder):
    """With as many tags as a scanner writes, since parsing them is much of the work."""
    random = np.random.default_rng(0)
    private = {0x00190010: DataElement(0x00190010, "LO", "GENERATED")}
    private |= {tag: DataElement(tag, "DS", "1.5") for tag in range(0x00191000, 0x00191096)}
    slices = (random.integers(-1000, 1000, (512, 512)) for _ in range(SLICES))
    for place, (pixels, z) in enumerate(zip(slices, random.permutation(SLICES), strict=True)):
        one = ct_slice(pixels, float(z), int(z) + 1, StudyInstanceUID="1.2", SliceThickness=1)
        one.update(private)
        save(one, folder / "series" / f"{place}.dcm")


def run(folder):
    np.save(folder / "ours.npy", read_image(folder / "series").pixels[:, ::16, ::16])


def compare(folder):
    for name in ("itk", "pydicom"):
        np.testing.assert_array_equal(np.load(folder / "ours.npy"), np.load(folder / f"{name}.npy"))
