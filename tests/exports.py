"""A generated PACS export, with each vendor's habits."""

import numpy as np
from pydicom.uid import generate_uid

from tests.dicom_files import ct_slice, dataset, save
from tests.mri_files import ball, dce_values, grid, mr_slices
from tests.test_mri_reading import VENDORS

AFFINE, POSITIONS = grid(shape=(24, 24, 12))
# By vendor: series descriptions of T2, DWI, ADC and a subtraction, and the ImageType of its ADC map.
MR_HABITS = {
    "ge": ("Ax STIR", "Ax DWI", "Apparent Diffusion Coefficient (mm2/s)", "(6/1/1)-(5/1/1)", "PROCESSED"),
    "siemens": ("t2_tirm_tra", "ep2d_diff_tra_TRACEW", "ep2d_diff_tra_ADC", "t1_fl3d_dyn_SUB", "ADC"),
    "philips": ("T2W_SPAIR", "DWI_SSh", "dADC", "sTHRIVE subtraction", "ADC"),
}
CEM_HABITS = {
    "GE": (
        {"ImageType": ["ORIGINAL", "PRIMARY", "", "LOW_ENERGY"]},
        {"ImageType": ["DERIVED", "PRIMARY", "", "RECOMBINED"]},
    ),
    "HOLOGIC": ({"SeriesDescription": "CEDM"}, {"ImageType": ["DERIVED", "PRIMARY", "POST_CONTRAST", "SUBTRACTION"]}),
    "SIEMENS": ({"SeriesDescription": "TiCEM LE"}, {"SeriesDescription": "Insight CEM"}),
}


class Export:
    """Scatters every series' files over the same few folders, and remembers each series' role by its UID."""

    def __init__(self, folder):
        self.folder, self.roles, self.count, self.random = folder, {}, 0, np.random.default_rng(0)

    def add(self, role, datasets, patient, date="20240305", **tags):
        uid = generate_uid()
        self.roles[uid] = role
        for one in datasets:
            self.count += 1
            exam = {
                "PatientID": patient,
                "StudyDate": date,
                "StudyInstanceUID": generate_uid(entropy_srcs=[patient, date]),
            }
            one.update(exam | {"SeriesInstanceUID": uid, "SeriesNumber": len(self.roles)} | tags)
            save(one, self.folder / "ab"[self.count % 2] / str(self.count % 3) / f"IM{self.count}")

    def mri(self, vendor, patient):
        t2, dwi, adc, subtraction, kind = MR_HABITS[vendor]
        noise = self.random.uniform(0, 3, POSITIONS.shape[:3])
        values, lesion = dce_values(POSITIONS) + noise[..., None], ball(POSITIONS)

        def add(role, frames, description, **tags):
            self.add(role, frames, patient, Manufacturer=vendor, SeriesDescription=description, **tags)

        t1 = {"RepetitionTime": 4.5, "EchoTime": 1.7, "FlipAngle": 10, "ScanOptions": "FS"}
        phases = [mr_slices(values[..., p], AFFINE, AcquisitionTime=f"100{2 * p}00") for p in range(4)]
        for frames in [[one for phase in phases for one in phase]] if vendor == "philips" else phases:
            add("dce" if vendor == "philips" else "dce_phase", frames, "dyn", **t1)
        add("subtraction", mr_slices(150 * lesion, AFFINE), subtraction, **t1)
        add("t1", mr_slices(values[..., 0], AFFINE), "no fat sat", RepetitionTime=550, EchoTime=9)
        add("other", mr_slices(noise, AFFINE)[:3], "3-plane localizer")
        add("t2", mr_slices(100 + 90 * lesion, AFFINE), t2, RepetitionTime=4000, EchoTime=70)
        add("t2", mr_slices(200 + lesion, AFFINE), "TSE", RepetitionTime=4500, EchoTime=110)
        weighted = [(b, one) for b in (0, 800) for one in mr_slices((500 + lesion) * np.exp(-b / 1000), AFFINE)]
        for b, one in weighted:
            VENDORS[vendor](one, b)
        add("dwi", [one for _, one in weighted], dwi, RepetitionTime=6000, EchoTime=65)
        add("adc", mr_slices(1500 - 600 * lesion, AFFINE), adc, ImageType=["DERIVED", "PRIMARY", kind])

    def cem(self, vendor, patient, date="20240305"):
        raw = {"PresentationIntentType": "FOR PROCESSING"}
        for side, view in (("L", "CC"), ("L", "MLO"), ("R", "CC"), ("R", "MLO")):
            for role, tags in zip(("low_energy", "recombined", "other"), (*CEM_HABITS[vendor], raw), strict=True):
                pixels = self.random.integers(256, size=(80, 70), dtype=np.uint8)
                image = dataset(pixels, Modality="MG", ImageLaterality=side, ViewPosition=view, **tags)
                self.add(role, [image], patient, date, Manufacturer=vendor)

    def ct(self, patient):
        for role, tags in [
            ("chest_ct", {"SeriesDescription": "Thorax 3.0", "ConvolutionKernel": "B31f"}),
            ("chest_ct", {"SeriesDescription": "Thorax 1.0", "ConvolutionKernel": "B70f"}),
            ("other", {"SeriesDescription": "Head 5.0", "StudyDescription": "Head and chest"}),
            ("other", {"SeriesDescription": "Thorax cor", "ImageOrientationPatient": [1, 0, 0, 0, 0, -1]}),
        ]:
            self.add(role, [ct_slice(np.zeros((8, 8)), z, z, **tags) for z in range(3)], patient)
