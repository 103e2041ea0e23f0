"""python -m tests.benchmarks.routes FOLDER

Warm seconds for one case of clinical size on each route, with five-fold models of the default settings.
"""

import json
import os
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import mlflow
import monai.bundle
import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter

from monai_breast.bundle_paths import bundle_path
from monai_breast.data.boxes import Box, as_markups
from monai_breast.phantoms.chest_ct import Chest
from monai_breast.phantoms.mammograms import draw_anatomy, draw_recombined
from monai_breast.serving.deploy.app import run_job
from monai_breast.serving.deploy.job import Job
from monai_breast.serving.export import export
from monai_breast.serving.predictor import Predictor
from monai_breast.serving.registry import register
from tests.benchmarks.cohorts import write_cohort
from tests.dicom_files import dataset, save, write_series
from tests.mri_files import BOX, ball, grid, mr_slices, write_dicom
from tests.servers import labelling

STUDY = {"StudyInstanceUID": "1.2", "FrameOfReferenceUID": "1.3"}


def write_study(bundle, folder):
    """As DICOM: 300 CT slices, a mammogram of 2355 x 1315, or five DCE phases of 448 x 448 x 100 with T2 and DWI."""
    random = np.random.default_rng(0)
    if bundle == "baa_mil":
        chest, heights = Chest.random(1, malignant=True), np.arange(-150.0, 150)
        write_series(folder, (chest.slice(z, 512) for z in heights), heights, PixelSpacing=[0.82, 0.82], **STUDY)
    elif bundle == "cem":
        pixels = draw_recombined(random, draw_anatomy(random, "MLO", 2355, 1315), "malignant")[0]
        save(dataset(pixels, Modality="MG", ImageType=["DERIVED", "PRIMARY", "", "RECOMBINED"], **STUDY), folder / "a")
    else:
        affine, positions = grid(shape=(448, 448, 100))
        tissue, mass = 100 + 200 * gaussian_filter(random.normal(size=positions.shape[:3]), 2), ball(positions, 7)
        scans = [
            ("dce", 1 + rise * mass, {"AcquisitionTime": f"10{2 * n:02d}00", "RepetitionTime": 5})
            for n, rise in enumerate((0, 1.5, 1.4, 1.3, 1.2))
        ]
        scans += [("t2", 1 + mass, {"RepetitionTime": 4000, "EchoTime": 90})]
        scans += [("dwi", (1 + mass) * np.exp(-b / 700), {"DiffusionBValue": b}) for b in (0, 800)]
        for number, (name, factor, tags) in enumerate(scans):
            series = {"SeriesInstanceUID": f"1.4.{min(number, 6)}", "SeriesNumber": min(number, 6)}
            write_dicom(folder / name, mr_slices(tissue * factor, affine, **STUDY | series | tags))
        (folder / "box.mrk.json").write_text(json.dumps(as_markups(Box.from_millimetres(BOX), "lesion")))


def warm(call):
    """The median of three after a first call, or that call if it is too slow for warming up to matter."""
    seconds = []
    while len(seconds) < 4 and max(seconds, default=0) < 8:
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return median(seconds[1:] or seconds)


def prepare(bundle, folder):
    if not (model := folder / "model").exists():
        settings = {"manifest": str(write_cohort(bundle, folder, 60 if bundle != "cem" else 160)), "max_epochs": 1}
        monai.bundle.run(
            config_file=str(bundle_path(bundle) / "configs/train.json"), output_dir=str(folder / "study"), **settings
        )
        write_study(bundle, folder / "dicom")
        export(folder / "study", model)
    if bundle != "cbm":
        return {"image": str(folder / "dicom")}
    return {name: str(folder / "dicom" / name) for name in ("dce", "t2", "dwi")} | {
        "box": str(folder / "dicom/box.mrk.json")
    }


def time_routes(bundle, folder):
    case, predictor, job = prepare(bundle, folder), Predictor(folder / "model"), Job(folder / "model", folder / "dicom")
    assert predictor(case).status == "ok"
    register(folder / "model", bundle)
    pyfunc, rows = mlflow.pyfunc.load_model(f"models:/{bundle}@champion"), pd.DataFrame([case | {"case_id": "a"}])

    def deploy():
        with TemporaryDirectory() as output:
            assert "probability" in run_job(job, Path(output))

    calls = {"score": lambda: predictor(case, explain=False), "with its heat map": lambda: predictor(case)}
    seconds = {
        name: warm(call) for name, call in (calls | {"pyfunc": lambda: pyfunc.predict(rows), "Deploy": deploy}).items()
    }
    if bundle == "cbm":
        rows.to_csv(sheet := folder / "one.csv", index=False)
        with labelling(sheet, "--model", folder / "model") as client:
            start, sample = time.perf_counter(), client.next_sample("random", {}) or client.next_sample("review", {})
            seconds["Label: open"] = time.perf_counter() - start
            seconds["Label: propose"] = warm(lambda: client.infer("lesion_box", sample["id"], {"propose_again": True}))
            seconds["Label: tighten"] = warm(
                lambda: client.infer("tighten_box", "a", {"roi": [200, 250, 200, 250, 40, 60]})
            )
            seconds["Label: submit"] = warm(lambda: client.save_label("a", case["box"]))
    print(f"{bundle}:", ", ".join(f"{name} {value:.2f} s" for name, value in seconds.items()), flush=True)


def main(root, *bundles):
    os.chdir(Path(root).resolve())  # the registry is made here
    for bundle in bundles or ("cem", "baa_mil", "cbm"):
        time_routes(bundle, Path(bundle).resolve())


if __name__ == "__main__":
    main(*sys.argv[1:])
