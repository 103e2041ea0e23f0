"""Generated MRI, in which every voxel's value is a known function of its place in the patient."""

import nibabel
import numpy as np
from pydicom.uid import MRImageStorage, generate_uid
from scipy.spatial.transform import Rotation

from tests.dicom_files import dataset, save

CENTRE = np.array([40.0, -20.0, 10.0])
TILT = Rotation.from_euler("xyz", [20, -35, 50], degrees=True).as_matrix()
AXES = {
    "axial": np.diag([0.8, 1.1, 2.0]),
    "flipped": np.diag([-0.8, 1.1, -2.0]),
    "sagittal": np.array([[0, 0, 2.0], [0.8, 0, 0], [0, -1.1, 0]]),
    "oblique": TILT @ np.diag([0.8, 1.1, -2.0]),
}
BOX = [*(CENTRE - 6), *(CENTRE + 6)]


def grid(axes="axial", shape=(56, 44, 24), centre=CENTRE):
    """The affine from (i, j, k) to LPS, and each voxel's position by [i, j, k]."""
    affine = np.eye(4)
    affine[:3] = np.column_stack([AXES[axes], centre + 1.7 - AXES[axes] @ np.divide(shape, 2)])
    return affine, nibabel.affines.apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))


def ball(positions, radius=5.0, centre=CENTRE):
    return np.clip(0.5 + (radius - np.linalg.norm(positions - centre, axis=-1)) / 2, 0, 1)


def dce_values(positions, curve=(100, 250, 220, 190)):
    """Shape (i, j, k, phases). The ball of 7 mm follows the curve, and the rest stays at 100."""
    return 100 + ball(positions, 7)[..., None] * (np.array(curve) - 100)


def write_nifti(path, values, affine, seconds=None):
    image = nibabel.Nifti1Image(np.asarray(values, dtype=np.float32), np.diag([-1, -1, 1, 1]) @ affine)
    if seconds:
        image.header.set_xyzt_units("mm", "sec")
        image.header["pixdim"][4] = seconds
    nibabel.save(image, path)
    return path


def mr_slices(values, affine, **tags):
    """One dataset a slice. A tag may be a function of the slice's index."""
    spacing = np.linalg.norm(affine[:3, :2], axis=0)
    shared = {
        "Modality": "MR",
        "SOPClassUID": MRImageStorage,
        "ImageType": ["ORIGINAL", "PRIMARY"],
        "ImageOrientationPatient": np.round((affine[:3, :2] / spacing).T.ravel(), 6).tolist(),
        "PixelSpacing": np.round(spacing[::-1], 6).tolist(),
    }
    return [
        dataset(
            np.ascontiguousarray(values[:, :, k].T.round(), dtype=np.uint16),
            **shared
            | {"ImagePositionPatient": np.round(affine[:3, 3] + k * affine[:3, 2], 4).tolist()}
            | {name: value(k) if callable(value) else value for name, value in tags.items()},
        )
        for k in range(values.shape[2])
    ]


def write_dicom(folder, datasets):
    """Under names that say nothing about their order."""
    for one in datasets:
        save(one, folder / generate_uid(entropy_srcs=[one.SOPInstanceUID, str(id(one))])[-12:].strip("."))
    return folder
