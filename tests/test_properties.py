"""Geometry and the readers of sheets and markups, on seeded random input; and the limits."""

import csv
import json
import struct
import subprocess
import sys
import zlib

import nibabel
import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from monai_breast.data.boxes import Box, as_markups, markups_boxes
from monai_breast.data.images.volume import Volume
from monai_breast.data.manifest import read_manifest
from monai_breast.errors import InputError
from monai_breast.transforms.upright import Upright
from tests.dicom_files import ct_slice, save

SEEDS = st.integers(0, 2**32 - 1)
IDS = st.lists(st.text("aZé中07 ,;|/#$=<>\"'", min_size=1, max_size=8).map("p{}x".format), min_size=1, max_size=6)


def random_grid(random):
    affine = np.eye(4)
    affine[:3, :3] = Rotation.random(rng=random).as_matrix() * random.uniform(0.3, 4, 3) * random.choice([-1, 1], 3)
    affine[:3, 3] = random.uniform(-300, 300, 3)
    return Volume.of(np.zeros((6, 7, 8)), affine)


@given(SEEDS)
def test_a_box_of_voxels_holds_exactly_those_on_any_grid(seed):
    volume = random_grid(random := np.random.default_rng(seed))
    ends = random.integers(volume.shape, size=(2, 3))
    indices = np.indices(volume.shape).reshape(3, -1).T
    held = Box.from_indices(*ends, volume).holds(nibabel.affines.apply_affine(volume.affine, indices))
    assert (held == ((indices >= ends.min(axis=0)) & (indices <= ends.max(axis=0))).all(axis=1)).all()


@given(st.integers(0, 3), st.booleans(), SEEDS)
def test_a_crops_stored_box_holds_its_pixels_however_the_slice_lies(turns, mirrored, seed):
    random, stored, upright = np.random.default_rng(seed), np.arange(9 * 13).reshape(9, 13), Upright(turns, mirrored)
    picture = upright.apply(stored)
    (y0, y1), (x0, x1) = (np.sort(random.choice(side + 1, 2, replace=False)) for side in picture.shape)
    left, top, right, bottom = upright.stored_box((x0, y0, x1, y1), picture.shape)
    assert set(stored[top:bottom, left:right].flat) == set(picture[y0:y1, x0:x1].flat)


@given(SEEDS, st.sampled_from(["LPS", "RAS"]))
def test_markups_give_the_same_box_in_either_system(tmp_path_factory, seed, system):
    box = Box.of_volume(random_grid(np.random.default_rng(seed)))
    (roi,) = (content := as_markups(box, "lesion"))["markups"]
    if system == "RAS":
        roi["center"] = np.multiply(roi["center"], [-1, -1, 1]).tolist()
        roi["orientation"] = np.multiply(roi["orientation"], [-1] * 6 + [1] * 3).tolist()
    roi["coordinateSystem"] = system
    (path := tmp_path_factory.getbasetemp() / "box.json").write_text(json.dumps(content))
    assert markups_boxes(path)[0].same_as(box)


@pytest.mark.parametrize("name", ["center", "size", "orientation"])
@given(st.none() | st.text(max_size=3) | st.lists(st.floats() | st.none(), max_size=4) | st.just([np.nan] * 3))
def test_a_spoilt_roi_is_refused_or_is_a_real_box(tmp_path_factory, name, value):
    content = as_markups(Box(np.zeros(3), np.ones(3)), "lesion")
    content["markups"][0][name] = value
    (path := tmp_path_factory.getbasetemp() / "spoilt.json").write_text(json.dumps(content))
    try:
        (box,) = markups_boxes(path)
    except InputError as error:
        assert "spoilt.json" in str(error)
    else:
        assert box.centre.shape == (3,) and np.isfinite([box.centre, box.size]).all() and (box.size > 0).all()


@given(IDS, st.sampled_from([",", ";", "\t", "xlsx"]), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), SEEDS)
def test_a_sheet_gives_its_ids_however_it_is_laid_out(tmp_path_factory, ids, separator, encoding, seed):
    folder, random = tmp_path_factory.getbasetemp(), np.random.default_rng(seed)
    (folder / "a.png").touch()
    ids, order = [f"{number}{text}" for number, text in enumerate(ids)], random.permutation(3)
    table = [["Case ID", "IMAGE", "note"], *([one, "a.png", "x; y, z"] for one in ids)]
    rows = [["My cohort"]] * random.integers(2)
    for row in table:
        rows += [[row[at] for at in order], *[[]] * random.integers(2)]
    if separator == "xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path := folder / "sheet.xlsx")
    else:
        with (path := folder / "sheet.csv").open("w", encoding=encoding, newline="") as file:
            csv.writer(file, delimiter=separator).writerows(rows)
    assert [case["case_id"] for case in read_manifest(path, "cem", labelled=False).cases] == ids


@pytest.mark.skipif(sys.platform != "linux", reason="the memory is capped with setrlimit")
def test_input_past_a_limit_is_refused_within_a_gigabyte(tmp_path):
    """Each image's header claims several gigabytes."""
    header = b"IHDR" + struct.pack(">IIBBBBB", 60_000, 60_000, 8, 0, 0, 0, 0)
    chunks = [struct.pack(">I", len(one) - 4) + one + struct.pack(">I", zlib.crc32(one)) for one in (header, b"IDAT")]
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunks))
    (nifti := nibabel.Nifti1Header()).set_data_shape((4000,) * 3)
    (tmp_path / "a.nii").write_bytes(nifti.binaryblock + bytes(4))
    (tmp_path / "a.nrrd").write_text("NRRD0004\ntype: short\ndimension: 3\nsizes: 4000 4000 4000\nencoding: raw\n\n")
    save(ct_slice(np.zeros((4, 4)), Rows=60_000, Columns=60_000), tmp_path / "a.dcm")
    (tmp_path / "long.csv").write_text("image\n" + "a\n" * 200_001)
    (tmp_path / "wide.csv").write_text("image" + ",a" * 2_000)
    with (tmp_path / "large.csv").open("wb") as file:
        file.truncate(50_000_001)
    code = """
import pathlib, resource
from monai_breast.data.images import read_image
from monai_breast.data.manifest import read_manifest
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
for path in pathlib.Path().iterdir():
    try:
        read_manifest(path, "cem") if path.suffix == ".csv" else read_image(path)
    except ValueError as error:
        print(error)
"""
    lines = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).splitlines()
    assert [line for line in lines if "over the limit" not in line] == [] and len(lines) == 7
