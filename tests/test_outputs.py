"""No command writes over a user's file, or beside another run."""

import shutil

import pytest

from monai_breast.cli import main
from monai_breast.data.outputs import locked, new_files, new_folder
from monai_breast.errors import InputError


@pytest.fixture
def run(manifest, model, study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(manifest.with_name("synthetic-000_1.png"), "a.png")
    (tmp_path / "@one.csv").write_text("patient_id,label,image\np,1,a.png\n")
    places = {"MODEL": str(model), "STUDY": str(study), "SHEET": "@one.csv"}
    return lambda command: main([places.get(word, word) for word in command.split()])


@pytest.mark.parametrize(
    ("command", "theirs"),
    [
        *(("check baa_mil SHEET -o out", name) for name in ("index.html", "problems.csv", "shortcuts.csv")),
        *(("preview baa_mil SHEET -o out", name) for name in ("index.html", "preview.csv")),
        *(("predict MODEL SHEET -o out", name) for name in ("index.html", "predictions.csv", "cases")),
        ("export STUDY -o out", "notes.txt"),
        ("deploy package MODEL -o out", "app.yaml"),
        ("index . -o out/a.csv", "a.csv"),
        ("draft baa_mil SHEET SHEET -o out/a.csv", "a.csv"),
        ("draft baa_mil SHEET SHEET -o out/a.csv", "a_remarks.csv"),
        ("cdd-cesm . -o out/a.csv", "a.csv"),
        ("concepts SHEET -o out/a.xlsx", "a.xlsx"),
    ],
)
def test_a_users_file_stays(command, theirs, run, tmp_path, capsys):
    (tmp_path / "out").mkdir()
    (file := tmp_path / "out" / theirs).write_text("mine")
    assert (run(command), file.read_text()) == (1, "mine")
    assert "already" in capsys.readouterr().err


@pytest.mark.parametrize("command", ["check baa_mil", "preview baa_mil", "predict MODEL"])
def test_a_second_run_is_kept_out_until_the_first_ends_and_may_then_repeat_it(command, run, tmp_path, capsys):
    with locked(tmp_path / "out"):
        assert run(f"{command} SHEET -o out") == 1
    assert "Another run" in capsys.readouterr().err and not (tmp_path / "out/index.html").exists()
    for _ in range(2):
        run(f"{command} SHEET -o out")
        assert "already" not in capsys.readouterr().err and (tmp_path / "out/index.html").exists()


def test_edited_predictions_stay(run, tmp_path):
    assert run("predict MODEL SHEET -o out") == 0
    (table := tmp_path / "out/predictions.csv").write_text(edited := f"{table.read_text()}my note")
    assert (run("predict MODEL SHEET -o out"), table.read_text()) == (1, edited)


def test_the_folder_of_a_failed_run_counts_as_empty(run):
    assert [run("check baa_mil missing.csv -o out"), run("export STUDY -o out")] == [1, 0]


def test_a_damaged_study_is_named(run, study, tmp_path, capsys):
    (shutil.copytree(study, tmp_path / "damaged") / "arms/baa_mil/fold_0/result.json").write_text("")
    assert (run("report damaged"), "result.json is damaged" in capsys.readouterr().err) == (1, True)


@pytest.mark.parametrize("opened", [new_folder, new_files])
def test_of_two_runs_that_fill_one_folder_the_later_is_refused(opened, tmp_path):
    (folder := tmp_path / "out").mkdir()
    with pytest.raises(InputError, match="exists already"), opened(folder) as slow:
        (slow / "slow").touch()
        with opened(folder) as quick:
            (quick / "quick").touch()
    assert [path.name for path in folder.iterdir()] == ["quick"]
