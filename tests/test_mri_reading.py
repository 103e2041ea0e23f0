import struct

import nrrd
import numpy as np
import pytest
from pydicom import Dataset
from pydicom.uid import EnhancedMRImageStorage, ImplicitVRLittleEndian

from monai_breast.data.images.diffusion import read_adc, read_dwi
from monai_breast.data.images.mri import read_dce, read_volume
from monai_breast.errors import InputError
from tests.dicom_files import ct_slice, dataset, save
from tests.mri_files import AXES, CENTRE, ball, grid, mr_slices, write_dicom, write_nifti

AFFINE, POSITIONS = grid(shape=(8, 6, 5))
LEVELS = [100, 400, 300, 200]


def flat(level):
    return np.full(POSITIONS.shape[:3], level)


def phases(tags, levels=LEVELS):
    """`tags` gives each phase's."""
    return [one for phase, level in enumerate(levels) for one in mr_slices(flat(level), AFFINE, **tags(phase))]


def levels_of(dce):
    assert all(np.ptp(phase.pixels()) == 0 and phase.shape == (8, 6, 5) for phase in dce.phases)
    return [phase.pixels().item(0) for phase in dce.phases]


def own_series(phase, **tags):
    return {"SeriesInstanceUID": f"1.2.{phase}", "SeriesNumber": 10 + phase} | tags


@pytest.mark.parametrize(
    ("tags", "ordered_by", "starts"),
    [
        (lambda p: {"TemporalPositionIdentifier": p + 1, "InstanceNumber": 9 - p}, "TemporalPositionIdentifier", []),
        (lambda p: {"TriggerTime": 60000 * p, "AcquisitionTime": "101010"}, "TriggerTime", [0, 60, 120, 180]),
        (lambda p: {"AcquisitionTime": lambda k: f"10{2 * p:02d}{9 * k:02d}"}, "AcquisitionTime", [0, 120, 240, 360]),
        (lambda p: {"AcquisitionTime": ["2358", "2359", "0001", "0003"][p]}, "AcquisitionTime", [0, 60, 180, 300]),
        (lambda p: {"ContentTime": f"100{p}00"}, "ContentTime", [0, 60, 120, 180]),
        (lambda p: {"InstanceNumber": lambda k: 5 * p + k, "SOPInstanceUID": "1.1"}, "InstanceNumber", []),
        (lambda p: own_series(p, SeriesNumber=9 - p, AcquisitionTime=f"100{p}"), "AcquisitionTime", [0, 60, 120, 180]),
        (lambda p: own_series(p, SeriesNumber=8 + p, AcquisitionTime="000000"), "SeriesNumber", []),
        (lambda p: own_series(min(p, 1), TemporalPositionIdentifier=max(p, 1)), "SeriesNumber, Temporal", []),
    ],
)
def test_phases_are_ordered_by_whatever_tells_them_apart(tags, ordered_by, starts, tmp_path):
    dce = read_dce([write_dicom(tmp_path, phases(tags))])
    assert (levels_of(dce), list(dce.starts)) == (LEVELS, starts)
    assert dce.ordered_by.startswith(ordered_by)


@pytest.mark.parametrize(
    "first", [{"RepetitionTime": 4.49}, {"ImageType": ["DERIVED", "PRIMARY"]}, {"StudyInstanceUID": "1.9"}]
)
def test_a_first_phase_that_differs_a_little_is_kept(first, tmp_path):
    frames = phases(lambda p: own_series(p, AcquisitionTime=f"100{p}", RepetitionTime=4.51) | ({} if p else first))
    assert levels_of(read_dce([write_dicom(tmp_path, frames)])) == LEVELS


@pytest.mark.parametrize(
    ("read", "tags", "word"),
    [
        (read_adc, {"ImageType": ["DERIVED", "PRIMARY", "DIFFUSION", "TRACEW"]}, "DIFFUSION"),
        (read_dwi, {"SeriesDescription": "t2_tse_tra"}, "T2"),
        (lambda path: read_volume(path, "t2"), {"SeriesDescription": "ep2d_diff_ADC"}, "ADC"),
        (lambda path: read_volume(path, "ce"), {"SeriesDescription": "(5/2/1)-(4/1/1)"}, "SUB"),
    ],
)
def test_a_series_in_the_wrong_column_is_refused(read, tags, word, tmp_path):
    with pytest.raises(InputError, match=f"its header says {word}"):
        read(write_dicom(tmp_path, mr_slices(flat(1200), AFFINE, **tags)))


def test_the_rest_of_an_exam_is_left_out(tmp_path):
    others = [
        own_series(5, SeriesDescription="dyn_SUB"),
        own_series(6, ImageType=["DERIVED", "SECONDARY", "SUBTRACT"]),
        own_series(7, ImageType=["DERIVED", "PRIMARY", "PE1"]),
        own_series(8, RepetitionTime=4000, EchoTime=90),
        own_series(9, DiffusionBValue=0),
        own_series(9, DiffusionBValue=800),
    ]
    write_dicom(tmp_path, phases(own_series) + phases(others.__getitem__, [7] * len(others)))
    (tmp_path / "notes.txt").write_text("text")
    assert levels_of(dce := read_dce([tmp_path])) == LEVELS
    assert dce.left_out.count("series") == 5


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        (lambda: phases(lambda p: {}), "tells the order of its 4 phases"),
        (lambda: phases(lambda p: {"InstanceNumber": p})[:-1], "images are missing"),
        (lambda: [f for n, f in enumerate(phases(own_series)) if n != 7], "slices are missing: 4 mm, not 2"),
        (lambda: phases(lambda p: own_series(p, ImageType=["IN" if p % 2 else "OPP"])), "unclear which is the DCE"),
        (lambda: phases(lambda p: {"TemporalPositionIdentifier": [1, 2, 4, 5][p]}), "4 of 5 phases"),
        (lambda: phases(lambda p: own_series(p, StudyInstanceUID=f"1.{p // 2}")), "unclear which is the DCE"),
        (lambda: phases(lambda p: own_series(p, AcquisitionTime=f"100{min(p, 2)}")), "have the same time"),
        (lambda: phases(own_series, [100]), "holds one phase"),
        (lambda: [ct_slice(np.zeros((4, 4)), z) for z in range(3)], "modality CT"),
    ],
)
def test_an_ambiguous_or_incomplete_dce_is_refused(frames, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_dce([write_dicom(tmp_path, frames())])


def test_listed_phases_must_agree_with_their_times(tmp_path):
    folders = [write_dicom(tmp_path / str(p), mr_slices(flat(p), AFFINE, AcquisitionTime=f"100{p}")) for p in range(3)]
    assert list(read_dce(folders).starts) == [0, 60, 120]
    with pytest.raises(InputError, match="not listed in the order"):
        read_dce(folders[::-1])


def item(**tags):
    one = Dataset()
    one.update(tags)
    return [one]


def test_an_enhanced_file_has_geometry_scale_and_time_by_frame(tmp_path):
    order = np.random.default_rng(0).permutation([(p, k) for p in range(4) for k in range(5)])
    stored = np.stack([np.full((6, 8), LEVELS[p] // (1 + k % 2), np.uint16) for p, k in order])
    frames = [
        item(
            PlanePositionSequence=item(ImagePositionPatient=POSITIONS[0, 0, k].round(3).tolist()),
            PixelValueTransformationSequence=item(RescaleSlope=1 + int(k) % 2, RescaleIntercept=0),
            FrameContentSequence=item(TemporalPositionIndex=int(p), FrameAcquisitionDateTime=f"20200101100{p}00+0100"),
        )[0]
        for p, k in order
    ]
    shared = item(
        PlaneOrientationSequence=item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0]),
        PixelMeasuresSequence=item(PixelSpacing=[1.1, 0.8]),
    )
    groups = {"PerFrameFunctionalGroupsSequence": frames, "SharedFunctionalGroupsSequence": shared}
    one = dataset(stored, Modality="MR", SOPClassUID=EnhancedMRImageStorage, ContrastBolusStartTime="100045", **groups)
    dce = read_dce([save(one, tmp_path / "dce")])
    assert (levels_of(dce), list(dce.starts), dce.injection) == (LEVELS, [0, 60, 120, 180], 45)
    np.testing.assert_allclose(dce.phases[2].affine, AFFINE, atol=1e-3)


def test_four_dimensional_files_give_their_phases(tmp_path):
    values = np.stack(list(map(flat, LEVELS)), axis=-1)
    timed = read_dce([write_nifti(tmp_path / "a.nii", values, AFFINE, seconds=90)])
    untimed = read_dce([write_nifti(tmp_path / "b.nii.gz", values[..., None, :], AFFINE, seconds=0.004)])
    directions = np.vstack([np.full(3, np.nan), AFFINE[:3, :3].T])
    header = {"space": "left-posterior-superior", "space directions": directions, "space origin": AFFINE[:3, 3]}
    nrrd.write(str(tmp_path / "c.seq.nrrd"), np.moveaxis(values, -1, 0), header)
    listed = read_dce([tmp_path / "c.seq.nrrd"])
    assert [levels_of(one) for one in (timed, untimed, listed)] == [LEVELS] * 3
    assert (timed.starts, untimed.starts) == ([0, 90, 180, 270], [])
    np.testing.assert_allclose(listed.phases[0].affine, AFFINE)


@pytest.mark.parametrize("axes", AXES)
def test_every_format_puts_a_ball_at_the_same_place(axes, tmp_path):
    affine, positions = grid(axes)
    values = 1000 * ball(positions)
    header = {"space": "left-posterior-superior", "space directions": affine[:3, :3].T, "space origin": affine[:3, 3]}
    nrrd.write(str(tmp_path / "a.nrrd"), values, header)
    dicom = write_dicom(tmp_path / "dicom", mr_slices(values, affine, InstanceNumber=lambda k: k * 7 % 24))
    for path in (tmp_path / "a.nrrd", write_nifti(tmp_path / "a.nii", values, affine), dicom):
        volume = read_volume(path)
        found = np.average(volume.centres().reshape(-1, 3), axis=0, weights=volume.pixels().ravel())
        np.testing.assert_allclose(found, CENTRE, atol=0.05)


def test_two_series_are_never_guessed_between(tmp_path):
    with pytest.raises(InputError, match=r"series 1[01] \(5 images.*series 1[01] \(5 images"):
        read_volume(write_dicom(tmp_path, phases(own_series, [1, 2])))


def csa(b):
    text = f"{b}\0".encode().ljust(8, b"\0")
    tag = struct.pack("<64si4siii", b"B_value", 1, b"IS", 6, 1, 77) + struct.pack("<4i", 8, 8, 77, 8) + text
    return b"SV10\4\3\2\1" + struct.pack("<II", 1, 77) + tag


def private(group, creator, element, vr, value):
    return lambda one, b: one.private_block(group, creator, create=True).add_new(element, vr, value(b))


VENDORS = {
    "standard": lambda one, b: setattr(one, "DiffusionBValue", b),
    "ge": private(0x43, "GEMS_PARM_01", 0x39, "IS", lambda b: [b + 10**9 * (b > 0), 8, 0, 0]),
    "siemens": private(0x19, "SIEMENS MR HEADER", 0x0C, "IS", int),
    "siemens csa": private(0x29, "SIEMENS CSA HEADER", 0x10, "OB", csa),
    "siemens name": lambda one, b: setattr(one, "SequenceName", f"*ep_b{b}t"),
    "philips": private(0x2001, "Philips Imaging DD 001", 0x03, "FL", float),
    "united imaging": private(0x65, "Image Private Header", 0x09, "FD", float),
    "no creator": lambda one, b: one.add_new((0x19, 0x100C), "IS", b),
}


@pytest.mark.parametrize("implicit", [False, True])
@pytest.mark.parametrize("vendor", VENDORS)
def test_b_values_of_each_vendor_give_the_adc(vendor, implicit, tmp_path):
    frames = mr_slices(flat(9), AFFINE, ImageType=["DERIVED", "PRIMARY", "ADC"])  # as Philips appends it
    for b, direction in [(0, 1), (100, 1), (800, 0.8), (800, 1.25), (2000, 3)]:
        for one in mr_slices(flat(20000 * np.exp(-1.1e-3 * b) * direction), AFFINE):
            VENDORS[vendor](one, b)
            frames.append(one)
    for one in frames if implicit else ():
        one.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    dwi = read_dwi(write_dicom(tmp_path, frames))
    assert dwi.b_value == 800
    np.testing.assert_allclose(dwi.image.pixels(), 20000 * np.exp(-0.88), rtol=1e-3)
    np.testing.assert_allclose(dwi.adc.pixels(), 1.1, rtol=1e-3)


def test_b_values_may_be_separate_series_and_philips_scaling_is_undone(tmp_path):
    frames = []
    for series, (b, scale) in enumerate([(0, 2.0), (1000, 8.0)]):
        tags = own_series(series, DiffusionBValue=b, RescaleSlope=3 + series, RescaleIntercept=0)
        for one in mr_slices(flat(scale * 2000 * np.exp(-0.9e-3 * b)), AFFINE, **tags):
            private(0x2005, "Philips MR Imaging DD 001", 0x0E, "FL", float)(one, scale)
            frames.append(one)
    np.testing.assert_allclose(read_dwi(write_dicom(tmp_path, frames)).adc.pixels(), 0.9, rtol=1e-3)


def test_a_dwi_file_needs_its_b_values(tmp_path):
    path = write_nifti(tmp_path / "dwi.nii.gz", np.stack([flat(368), flat(1000)], axis=-1), AFFINE)
    with pytest.raises(InputError, match="'b_values' column"):
        read_dwi(path)
    with pytest.raises(InputError, match="2 volumes, but 3 b-values"):
        read_dwi(path, [0, 50, 800])
    (tmp_path / "dwi.bval").write_text("1000 0\n")
    assert read_dwi(path).adc.pixels().mean() == pytest.approx(1.0, abs=1e-3)
    assert read_dwi(write_nifti(tmp_path / "high.nii", flat(5), AFFINE)).adc is None


@pytest.mark.parametrize(
    "tags",
    [
        {},
        {"RescaleSlope": 1e-6, "RescaleIntercept": 0},
        {"RescaleSlope": 1e-3, "RescaleIntercept": 0},
        {"RescaleSlope": 40, "RealWorldValueMappingSequence": item(RealWorldValueSlope=1e-6)},
    ],
)
def test_adc_has_one_unit(tags, tmp_path):
    volume, _ = read_adc(write_dicom(tmp_path, mr_slices(flat(1200), AFFINE, **tags)))
    np.testing.assert_allclose(volume.pixels(), 1.2, rtol=1e-5)


def test_a_picture_of_an_adc_map_is_refused(tmp_path):
    with pytest.raises(InputError, match="no ADC of tissue"):
        read_adc(write_nifti(tmp_path / "adc.nii", flat(130), AFFINE))
