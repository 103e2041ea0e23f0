"""Generated DICOM."""

import numpy as np
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid

AXIAL = (1, 0, 0, 0, 1, 0)
NAME, BIRTH_DATE = "Plantedname^Test", "19570311"


def dataset(stored, **tags):
    result = Dataset()
    result.file_meta = FileMetaDataset()
    result.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    result.SOPClassUID, result.SOPInstanceUID = CTImageStorage, generate_uid()
    result.PatientName, result.PatientBirthDate = NAME, BIRTH_DATE
    result.SeriesInstanceUID, result.SeriesNumber, result.Modality = "1.2.3", 1, "CT"
    photometric = tags.pop("PhotometricInterpretation", "MONOCHROME2")
    result.set_pixel_data(stored, photometric, tags.pop("BitsStored", stored.itemsize * 8))
    result.update(tags)
    return result


def ct_slice(hounsfield, z=0.0, number=1, **tags):
    geometry = {
        "ImagePositionPatient": [-200, -200, z],
        "ImageOrientationPatient": list(AXIAL),
        "PixelSpacing": [1.6, 1.6],
    }
    scale = {"RescaleSlope": 1, "RescaleIntercept": -1024, "InstanceNumber": number}
    return dataset((np.asarray(hounsfield) + 1024).astype(np.int16), **geometry | scale | tags)


def save(one, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    one.save_as(path, enforce_file_format=True)
    return path


def write_series(folder, slices, positions, numbers=None, prefix="IM", **tags):
    for place, (pixels, z) in enumerate(zip(slices, positions, strict=True)):
        number = numbers[place] if numbers else place + 1
        save(ct_slice(pixels, float(z), number, **tags), folder / f"{prefix}{place}")
    return folder
