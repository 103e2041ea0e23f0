import gdcm
import nibabel
import nrrd
import numpy as np
import pydicom
import pytest
from PIL import Image as pillow
from pydicom import Dataset, uid
from pydicom.fileset import FileSet
from scipy.spatial.transform import Rotation

from monai_breast.data.images import read_image
from monai_breast.errors import InputError
from tests.dicom_files import AXIAL, NAME, ct_slice, dataset, save, write_series

VOLUME = np.random.default_rng(0).integers(-1000, 1000, (6, 32, 48)).astype(np.int16)
GREY = np.random.default_rng(1).integers(0, 256, (32, 48)).astype(np.uint8)
POSITIONS = range(0, 30, 5)


@pytest.mark.parametrize(
    "saved",
    [
        lambda: pillow.fromarray(GREY),
        lambda: pillow.fromarray(GREY).convert("RGB"),
        lambda: pillow.fromarray(GREY).convert("RGBA"),
        lambda: pillow.fromarray(GREY).convert("P"),
        lambda: pillow.fromarray(GREY.astype(np.uint16)),
        lambda: pillow.fromarray(GREY.astype(np.uint16) * 16),
        lambda: pillow.fromarray(GREY.astype(np.uint16) * 257),
    ],
)
def test_a_grey_picture_is_the_same_however_it_was_saved(saved, tmp_path):
    saved().save(tmp_path / "a.PNG")
    np.testing.assert_array_equal(read_image(tmp_path / "a.PNG").pixels.astype(np.uint8), GREY[None])


def test_slices_are_sorted_by_position_and_keep_their_instance_numbers(tmp_path):
    order = [3, 0, 5, 1, 4, 2]
    image = read_image(write_series(tmp_path, VOLUME[order], [5 * index for index in order]))
    np.testing.assert_array_equal(image.pixels, VOLUME)
    assert image.hounsfield
    assert image.numbers == (2, 4, 6, 1, 5, 3)


def test_stray_files_are_listed_and_no_slice_is_lost(tmp_path):
    write_series(tmp_path / "deep", VOLUME, POSITIONS)
    (tmp_path / "notes.xml").write_text("<a/>")
    (tmp_path / "copy").write_bytes((tmp_path / "deep/IM2").read_bytes())
    report = ct_slice(VOLUME[0], SOPClassUID=uid.BasicTextSRStorage)
    del report.PixelData
    save(report, tmp_path / "report")
    save(
        ct_slice(VOLUME[0], ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"], SeriesInstanceUID="1.9"), tmp_path / "scout"
    )
    image = read_image(tmp_path)
    np.testing.assert_array_equal(image.pixels, VOLUME)
    assert {name for name, _ in image.skipped} == {"notes.xml", "IM2", "report", "scout"}


def test_a_disc_with_its_dicomdir_is_read(tmp_path):
    disc = FileSet()
    exam = {"PatientID": "1", "StudyInstanceUID": "1.2", "StudyID": "1", "StudyDate": "20240305", "StudyTime": "10"}
    for number, (pixels, z) in enumerate(zip(VOLUME, POSITIONS, strict=True), start=1):
        disc.add(ct_slice(pixels, z, number, **exam))
    disc.write(tmp_path)
    image = read_image(tmp_path)
    np.testing.assert_array_equal(image.pixels, VOLUME)
    assert image.skipped == (("DICOMDIR", "not an image"),)


def test_two_series_are_listed_and_never_guessed(tmp_path):
    write_series(tmp_path, VOLUME, POSITIONS)
    write_series(tmp_path, VOLUME[:3] + 1, POSITIONS[:3], prefix="B", SeriesInstanceUID="1.2.4", SeriesNumber=7)
    with pytest.raises(InputError, match=r"series 7 \(3 images.*series 1 \(6 images") as raised:
        read_image(tmp_path)
    assert NAME not in str(raised.value)
    np.testing.assert_array_equal(read_image(tmp_path, series="7").pixels, VOLUME[:3] + 1)


def test_a_missing_slice_is_named(tmp_path):
    (write_series(tmp_path, VOLUME, POSITIONS) / "IM3").unlink()
    with pytest.raises(InputError, match="10 mm, not 5, between slices 3 and 5"):
        read_image(tmp_path)
    assert read_image(tmp_path, allow_gaps=True).numbers == (1, 2, 3, 5, 6)


def test_a_change_of_spacing_is_no_gap(tmp_path):
    assert not read_image(write_series(tmp_path, VOLUME, [0, 2, 4, 9, 14, 19])).gaps


def test_acquisitions_join_without_interleaving(tmp_path):
    write_series(tmp_path, VOLUME[2:], [10, 15, 20, 25], AcquisitionNumber=1)
    write_series(tmp_path, VOLUME[[5, 1, 0]], [10.005, 5.005, 0.005], [7, 8, 9], prefix="B", AcquisitionNumber=2)
    np.testing.assert_array_equal(read_image(tmp_path).pixels, VOLUME)


def test_phases_that_nothing_tells_apart_are_refused(tmp_path):
    with pytest.raises(InputError, match="6 images lie at 3 positions"):
        read_image(write_series(tmp_path, VOLUME, [0, 5, 10] * 2))


def test_an_enhanced_file_uses_each_frames_position_and_scale(tmp_path):
    def group(**sequences):
        holder = Dataset()
        for name, tags in sequences.items():
            item = Dataset()
            item.update(tags)
            setattr(holder, name, [item])
        return holder

    order = [2, 0, 1]
    enhanced = dataset(np.stack([VOLUME[index] + index for index in order]), SOPClassUID=uid.EnhancedCTImageStorage)
    enhanced.SharedFunctionalGroupsSequence = [
        group(
            PlaneOrientationSequence={"ImageOrientationPatient": list(AXIAL)},
            PixelMeasuresSequence={"PixelSpacing": [1, 2]},
        )
    ]
    enhanced.PerFrameFunctionalGroupsSequence = [
        group(
            PlanePositionSequence={"ImagePositionPatient": [0, 0, 3 * index]},
            PixelValueTransformationSequence={"RescaleSlope": 1, "RescaleIntercept": -index},
        )
        for index in order
    ]
    image = read_image(save(enhanced, tmp_path / "enhanced"))
    np.testing.assert_array_equal(image.pixels, VOLUME[:3])
    np.testing.assert_allclose(image.geometry.position(2, row=10, column=10), [20, 10, 6])


def test_padding_is_air(tmp_path):
    padded = VOLUME[0].copy()
    padded[:4] = -3024
    pixels = read_image(save(ct_slice(padded), tmp_path / "a")).pixels[0]
    assert (pixels[:4] == -1024).all()
    np.testing.assert_array_equal(pixels[4:], VOLUME[0, 4:])


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.parametrize("function", ["LINEAR_EXACT", "SIGMOID"])
def test_display_tags_are_followed_once(photometric, function, tmp_path):
    stored = GREY.astype(np.uint16) * 15 + 100
    stored[0] = 0
    tags = {"WindowCenter": 2000, "WindowWidth": 3000, "VOILUTFunction": function, "BitsStored": 12}
    tags |= {"PresentationLUTShape": "INVERSE" if photometric == "MONOCHROME1" else "IDENTITY"}
    one = dataset(
        stored,
        Modality="OT",
        SOPClassUID=uid.SecondaryCaptureImageStorage,
        PhotometricInterpretation=photometric,
        **tags,
    )
    one.add_new("PixelPaddingValue", "US", 0)
    centred = (stored - 2000.0) / 3000
    expected = 1 / (1 + np.exp(-4 * centred)) if function == "SIGMOID" else np.clip(centred + 0.5, 0, 1)
    expected = 255 * (1 - expected if photometric == "MONOCHROME1" else expected)
    expected[0] = 0
    np.testing.assert_allclose(read_image(save(one, tmp_path / "a")).pixels[0], expected, atol=0.01)


@pytest.mark.parametrize("syntax", ["JPEGLosslessProcess14_1", "JPEGLSLossless", "JPEG2000Lossless", "RLELossless"])
def test_compressed_files_decode(syntax, tmp_path):
    path = save(ct_slice(VOLUME[0]), tmp_path / "a")
    reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
    reader.SetFileName(str(path))
    assert reader.Read()
    change.SetTransferSyntax(gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, syntax)))
    change.SetInput(reader.GetImage())
    assert change.Change()
    writer.SetFileName(str(path))
    writer.SetFile(reader.GetFile())
    writer.SetImage(change.GetOutput())
    assert writer.Write()
    assert pydicom.dcmread(path).file_meta.TransferSyntaxUID.is_compressed
    np.testing.assert_array_equal(read_image(path).pixels[0], VOLUME[0])


def test_dicom_without_a_preamble_is_read(tmp_path):
    one = ct_slice(VOLUME[0])
    del one.file_meta
    pydicom.dcmwrite(tmp_path / "old", one, implicit_vr=True, little_endian=True)
    np.testing.assert_array_equal(read_image(tmp_path / "old").pixels[0], VOLUME[0])


def test_oblique_non_square_pixels_land_in_one_place_in_every_format(tmp_path):
    axes = Rotation.from_euler("xyz", [12, -8, 20], degrees=True).as_matrix()
    steps, origin = axes * [0.5, 0.8, 3.0], np.array([-30.0, 12.0, 7.0])
    for index, pixels in enumerate(VOLUME):
        place = {"ImagePositionPatient": (origin + index * steps[:, 2]).round(6).tolist(), "PixelSpacing": [0.8, 0.5]}
        one = ct_slice(pixels, number=index, ImageOrientationPatient=axes.T[:2].ravel().round(8).tolist(), **place)
        save(one, tmp_path / "dicom" / str(index))
    ras = np.diag([-1, -1, 1, 1]) @ nibabel.affines.from_matvec(steps, origin)
    nibabel.save(nibabel.Nifti1Image(VOLUME.T, ras), tmp_path / "a.nii.gz")
    for name, space, matrix in (("lps", "left-posterior-superior", np.c_[steps, origin]), ("ras", "RAS", ras[:3])):
        header = {"space": space, "space directions": matrix[:, :3].T, "space origin": matrix[:, 3]}
        nrrd.write(str(tmp_path / f"{name}.nrrd"), VOLUME.T, header)
    for name in ("dicom", "a.nii.gz", "lps.nrrd", "ras.nrrd"):
        image = read_image(tmp_path / name)
        np.testing.assert_array_equal(image.pixels, VOLUME)
        np.testing.assert_allclose(image.geometry.position(4, row=9, column=40), origin + steps @ [40, 9, 4], atol=1e-3)


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.nii.gz", "a.nrrd", "a.dcm"])
@pytest.mark.parametrize("kept", [0, 0.1, 0.6])
def test_a_truncated_file_gets_one_clear_error(name, kept, tmp_path):
    path = tmp_path / name
    write = {
        "a.nii.gz": lambda: nibabel.save(nibabel.Nifti1Image(VOLUME.T, np.eye(4)), path),
        "a.nrrd": lambda: nrrd.write(str(path), VOLUME.T),
        "a.dcm": lambda: save(ct_slice(VOLUME[0]), path),
    }
    write.get(name, lambda: pillow.fromarray(GREY).save(path))()
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=name):
        read_image(path)


def test_an_oversized_image_is_refused_from_its_header(tmp_path):
    with pytest.raises(InputError, match="over the limit"):
        read_image(save(ct_slice(VOLUME[0], Rows=60000, Columns=60000), tmp_path / "a"))


def test_real_series_match_itk(real_dicom):
    import itk

    folder = real_dicom / "acrin_flt_breast_013"
    ours, theirs = read_image(folder), itk.imread(str(folder))
    np.testing.assert_array_equal(ours.pixels, np.maximum(itk.array_view_from_image(theirs), -1024))
    np.testing.assert_allclose(ours.geometry.position(7, 5, 3), theirs.TransformIndexToPhysicalPoint([3, 5, 7]))


def test_real_series_of_three_acquisitions(real_dicom):
    image = read_image(real_dicom / "rider_pilot_0109")
    assert len(image.pixels) == 63
    np.testing.assert_allclose(np.diff(image.geometry.origins[:, 2]), 5, atol=0.01)
