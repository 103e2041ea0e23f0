"""The manual's commands, as it prints them. Studies get the small settings of the other tests."""

import re
import shlex
import shutil
from pathlib import Path

import monai.bundle
import pandas as pd
import pytest
from fire.parser import DefaultParseValue

from monai_breast.bundle_paths import bundle_path
from monai_breast.cli import main
from tests.studies import SMALL

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("bundles/**/README.md")]


def run_commands(page, **settings):
    """`make demo` is in test_demo.py. Returns how many ran."""
    text = "".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)).replace("\\\n", "")
    text = text.replace("$configs", str(bundle_path("cem") / "configs")).replace(" bundles/", f" {ROOT}/bundles/")
    commands = [
        shlex.split(line, comments=True) for line in text.splitlines() if line.startswith(("monai-", "python "))
    ]
    for program, *words in commands:
        if program == "python":
            assert words[:3] == ["-m", "monai.bundle", "run"]
            given = {name[2:]: DefaultParseValue(value) for name, value in zip(words[3::2], words[4::2], strict=True)}
            monai.bundle.run(**SMALL | settings | given)
        else:
            assert main([*words, *["--set", "fold_count=2"] * (words[0] == "check")]) == 0
    return len(commands)


def test_the_readmes_commands(manifest, cem_manifest, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(manifest.parent, tmp_path / "with space"))
    for name in ("cohort.csv", "new_cases.csv"):
        shutil.copy(manifest, name)
    Path("exam").mkdir()
    for path in cem_manifest.parent.glob("*000_*"):
        shutil.copy(path, "exam")
    assert run_commands(ROOT / "README.md", max_epochs=1) == 5
    assert [
        len(pd.read_csv(f"{name}/predictions.csv").query("status == 'ok'")) for name in ("scores", "predictions")
    ] == [4, 16]


def test_a_fourth_study_is_a_config_a_transform_and_a_network(cem_manifest, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(cem_manifest.parent, tmp_path / "own"))
    shutil.copytree(ROOT / "docs/example", Path.cwd(), dirs_exist_ok=True)
    shutil.copy(cem_manifest, "cohort.csv")
    monkeypatch.syspath_prepend(Path.cwd())
    assert run_commands(ROOT / "docs/extending.md", image_size=64, max_epochs=1) == 3
    assert "on ultrasound" in Path("study/report.html").read_text()
    tested = pd.read_csv("study/predictions.csv").query("partition == 'test'").groupby("case_id")["probability"].mean()
    scores = pd.read_csv("predictions/predictions.csv").set_index("case_id")["score"]
    assert scores[tested.index].tolist() == pytest.approx(tested.tolist(), abs=1e-5)


def test_every_link_leads_to_a_file_and_a_heading():
    def headings(page):
        titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    links = [
        (page, *found) for page in PAGES for found in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text())
    ]
    targets = [(page.name, page.parent / file if file else page, anchor) for page, file, anchor in links]
    assert [one for one in targets if not one[1].exists() or (one[2] and one[2] not in headings(one[1]))] == []
