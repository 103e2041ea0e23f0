import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import cv2
import pandas as pd
import pytest
import torch

from monai_breast.cli import main

ROOT = Path(__file__).parents[1]


def test_path(capsys):
    assert main(["path", "baa_mil"]) == 0
    assert Path(capsys.readouterr().out.strip(), "configs/train.json").is_file()
    assert main(["path", "baamil"]) == 1
    assert "Did you mean 'baa_mil'" in capsys.readouterr().err


def test_preview_shows_the_crops_that_the_study_trained_on(manifest, study, tmp_path):
    assert main(["preview", "baa_mil", str(manifest), "-o", str(tmp_path), "--set", "image_size=32"]) == 0
    table = pd.read_csv(tmp_path / "preview.csv")
    assert list(table)[:7] == ["case_id", "slice", "side", "x0", "y0", "x1", "y1"]
    assert len(table.drop_duplicates(["case_id", "slice", "side"])) == 2 * len(pd.read_csv(manifest))
    trained = next(case for case in map(torch.load, (study / "cache").iterdir()) if case["case_id"] == "synthetic-000")
    shown = cv2.imread(str(tmp_path / "preview_pictures/case0_0.png"), cv2.IMREAD_GRAYSCALE)
    assert (shown[:, -32:] == trained["image"][0, 1].numpy()).all()


def test_preview_needs_no_labels_escapes_ids_and_reports_bad_images(manifest, tmp_path, capsys):
    (tmp_path / "bad.png").write_text("text")
    (tmp_path / "m.csv").write_text(f"id,image\n<i>,{manifest.parent / 'synthetic-000_1.png'}\nb,bad.png\n")
    arguments = [
        "preview",
        "baa_mil",
        str(tmp_path / "m.csv"),
        "-o",
        str(tmp_path),
        "--columns",
        '{"patient_id": "id"}',
    ]
    assert main([*arguments, "--config", "paper.json"]) == 1
    assert "row 3: bad.png cannot be read" in capsys.readouterr().err
    assert "&lt;i&gt;" in (tmp_path / "index.html").read_text()
    assert set(pd.read_csv(tmp_path / "preview.csv")["oriented_by"]) == {"assumed"}


def test_report_is_rebuilt_from_the_stored_predictions(study, tmp_path):
    copied = shutil.copytree(study, tmp_path / "study", ignore=shutil.ignore_patterns("report.html", "metrics.json"))
    assert main(["report", str(copied)]) == 0
    assert (copied / "metrics.json").read_text() == (study / "metrics.json").read_text()
    assert "Grad-CAM" in (copied / "report.html").read_text()
    assert main(["report", str(tmp_path)]) == 1


def test_the_wheel_holds_the_bundle_and_the_templates(tmp_path):
    folder = "with space"
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / folder)
    script = (
        "import sys; from monai_breast.cli import main; main(['path', 'baa_mil']); assert 'torch' not in sys.modules"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path / folder, text=True)
    assert Path(printed.strip()) == tmp_path / folder / "monai_breast/bundles/baa_mil"
    assert Path(printed.strip(), "docs/README.md").is_file()
    assert (tmp_path / folder / "monai_breast/reports/templates/study.html").is_file()


@pytest.mark.parametrize("command", ["check cem", "preview cbm -o out", "label", "predict model -o out"])
def test_a_fault_of_the_manifest_is_told_before_torch_is_imported(command, tmp_path):
    (tmp_path / "m.csv").write_text("a,b\n1,2\n")
    (tmp_path / "model/configs").mkdir(parents=True)
    (tmp_path / "model/configs/metadata.json").write_text('{"model": {"format_version": 1, "bundle": "cem"}}')
    code = "import sys, monai_breast.cli as cli; assert cli.main() == 1 and 'torch' not in sys.modules"
    arguments = [*command.split()[:2], "m.csv", *command.split()[2:]]
    done = subprocess.run([sys.executable, "-c", code, *arguments], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "no column" in done.stderr
