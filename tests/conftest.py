import os
import tarfile
from pathlib import Path

import pandas as pd
import pytest
import torch
from hypothesis import settings

from monai_breast.cli import main
from monai_breast.data.manifest import read_manifest
from monai_breast.phantoms import breast_mri, mammograms
from monai_breast.phantoms.chest_ct import write_cohort
from tests.studies import run_small, run_small_cbm, run_small_cem

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The demos take one worker as long as the rest takes the other, so they must start first."""
    items.sort(key=lambda item: item.path.name != "test_demo.py")
    for item in items:
        if item.get_closest_marker("cuda") and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="needs CUDA"))


@pytest.fixture(scope="session")
def real_data():
    if "MONAI_BREAST_TEST_DATA" not in os.environ:
        pytest.skip("MONAI_BREAST_TEST_DATA does not name the folder of public data")
    return Path(os.environ["MONAI_BREAST_TEST_DATA"])


@pytest.fixture(scope="session")
def real_dicom(real_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("real_dicom")
    for archive in (real_data / "ct").glob("*.tar.xz"):
        with tarfile.open(archive) as opened:
            opened.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="session")
def manifest(tmp_path_factory):
    """Sixteen phantom patients. Tests that change it copy it first."""
    return write_cohort(tmp_path_factory.mktemp("cohort"), patients=16, size=128)


@pytest.fixture(scope="session")
def study(manifest, tmp_path_factory):
    """A finished study with the settings of `run_small`. Tests that change it copy it first."""
    return run_small(manifest, tmp_path_factory.mktemp("study"))


@pytest.fixture(scope="session")
def cem_manifest(tmp_path_factory):
    """Twelve phantom patients with four views each."""
    return mammograms.write_cohort(tmp_path_factory.mktemp("mammograms"), patients=12, height=192)


@pytest.fixture(scope="session")
def cem_study(cem_manifest, tmp_path_factory):
    return run_small_cem(cem_manifest, tmp_path_factory.mktemp("cem_study"))


@pytest.fixture(scope="session")
def cbm_manifest(tmp_path_factory):
    """Twenty phantom patients with 22 lesions."""
    return breast_mri.write_cohort(tmp_path_factory.mktemp("lesions"), patients=20)


@pytest.fixture(scope="session")
def cbm_study(cbm_manifest, tmp_path_factory):
    return run_small_cbm(cbm_manifest, tmp_path_factory.mktemp("cbm_study"))


def _exported(study, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models") / "with space"
    assert main(["export", str(study), "-o", str(folder)]) == 0
    return folder


@pytest.fixture(scope="session")
def model(study, tmp_path_factory):
    return _exported(study, tmp_path_factory)


@pytest.fixture(scope="session")
def cem_model(cem_study, tmp_path_factory):
    return _exported(cem_study, tmp_path_factory)


@pytest.fixture(scope="session")
def cbm_model(cbm_study, tmp_path_factory):
    return _exported(cbm_study, tmp_path_factory)


@pytest.fixture(scope="session")
def real_mri(real_data, tmp_path_factory):
    """Each real exam's `dce`, and its reference box in millimetres."""
    folder = tmp_path_factory.mktemp("real_mri")
    for archive in (real_data / "mri").rglob("*.tar.xz"):
        with tarfile.open(archive) as opened:
            opened.extractall(folder, filter="data")
    tcga = real_data / "mri/tcga_AO_A03M"
    phases = ";".join(map(str, [tcga / "left_dce_pre.nii.gz", *sorted(tcga.glob("*post*"))]))
    scans = {"tcga": phases, "ucsf": folder / "nact_UCSF-BR-06/dce", "duke": folder / "duke_Breast_MRI_153"}
    boxes = pd.read_csv(real_data / "mri/boxes.csv").filter(like="lps_").to_numpy().tolist()
    return {name: (scan, box) for (name, scan), box in zip(scans.items(), boxes, strict=True)}


@pytest.fixture(scope="session")
def lesions(cbm_manifest):
    return {case["case_id"]: case for case in read_manifest(cbm_manifest, "cbm").cases}
