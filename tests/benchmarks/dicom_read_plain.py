"""The faster of MONAI's two DICOM readers. ITK is loaded beforehand."""

import time

import itk
import numpy as np
from monai.data import ITKReader, PydicomReader

itk.ImageSeriesReader, itk.GDCMSeriesFileNames, itk.imread  # noqa: B018  (it loads on first use)


def run(folder):
    seconds = []
    for name, reader in {"itk": ITKReader(), "pydicom": PydicomReader()}.items():
        for _ in range(2):
            start = time.perf_counter()
            pixels, _ = reader.get_data(reader.read(str(folder / "series")))
            seconds.append(time.perf_counter() - start)
        np.save(folder / f"{name}.npy", pixels.T[:, ::16, ::16])
    return min(seconds)
