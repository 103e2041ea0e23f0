import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from monai_breast.cli import main
from monai_breast.data.categories import BIRADS_BANDS, Rules, explanation, read_rules
from monai_breast.errors import InputError
from monai_breast.study.arms import first_arm
from tests.studies import edited, load

HOSTILE = "=</script><img src=x onerror=\"document.title='ran'\">{{ 7*7 }}"
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def predict(model, manifest, output, *options):
    assert main(["predict", str(model), str(manifest), "-o", str(output), *map(str, options)]) == 0
    return [load(path) for path in sorted(output.glob("cases/*.json"))]


@pytest.fixture(scope="module")
def three(cbm_manifest):
    """The first lesion has a hostile id, and the second no diffusion."""

    def change(table):
        table.drop(index=table.index[3:], inplace=True)
        table.loc[0, "case_id"], table.loc[1, ["dwi", "adc"]] = HOSTILE, None

    return edited(cbm_manifest, "three.csv", change)


@pytest.fixture(scope="module")
def rules(tmp_path_factory):
    """Narrow bands, which a weak model's corrections cross."""
    bands = [{"up_to_percent": n, "category": f"c{n}", "management": HOSTILE, "biopsy": n > 45} for n in range(1, 101)]
    path = tmp_path_factory.mktemp("rules") / "rules.json"
    path.write_text(json.dumps({"threshold": 0.52, "bands": bands}))
    return path


@pytest.fixture(scope="module")
def scored(cbm_model, three, rules, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scored")
    return folder, predict(cbm_model, three, folder, "--rules", rules)


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        chromium = shutil.which("chromium") or playwright.chromium.executable_path
        if not Path(chromium).exists():
            pytest.skip("Chromium is not installed; see `make programs`")
        opened, faults = playwright.chromium.launch(executable_path=chromium, args=OFFLINE).new_page(), []
        opened.on("pageerror", lambda error: faults.append(error))
        opened.on("request", lambda sent: sent.url.startswith(("file:", "data:", "blob:")) or faults.append(sent.url))
        opened.on("dialog", lambda dialog: dialog.accept())
        yield opened
        assert faults == []


@pytest.mark.parametrize(
    ("probability", "category"),
    [
        (0, "3"),
        (0.0204, "3"),
        (0.021, "4A"),
        (0.1, "4A"),
        (0.49, "4B"),
        (0.501, "4C"),
        (0.949, "4C"),
        (0.95, "5"),
        (1, "5"),
    ],
)
def test_categories_are_those_of_birads(probability, category):
    assert Rules().band(probability).category == category


def test_a_call_that_differs_from_the_management_is_explained():
    for band in BIRADS_BANDS:
        assert [bool(explanation(band, call, 0.4)) for call in (False, True)] == [band.biopsy, not band.biopsy]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"treshold": 0.5}', "'treshold' was unexpected"),
        ('{"threshold": 50}', "threshold: 50 is greater"),
        ('{"bands": [{"up_to_percent": 1, "category": "3", "management": "Wait", "biopsy": false}]}', "rise to 100"),
        ("threshold: 0.5", "is not JSON"),
    ],
)
def test_faulty_rules_are_refused(text, message, tmp_path):
    (tmp_path / "rules.json").write_text(text)
    with pytest.raises(InputError, match=message):
        read_rules(tmp_path / "rules.json")


def test_a_report_is_its_lesions_alone_in_every_form(cbm_model, three, rules, scored, lesions, tmp_path):
    folder, reports = scored
    alone = edited(three, "alone.csv", lambda table: table.drop(index=[0, 1], inplace=True))
    (report,) = predict(cbm_model, alone, tmp_path, "--rules", rules)
    assert report | {"key_images": ""} == reports[2] | {"key_images": ""}
    assert f"In the {report['side']} breast" in lesions[report["case_id"]]["report"]["text"]
    text = next(tmp_path.glob("cases/*.txt")).read_text()
    assert all(
        report[name] in text for name in ("narrative", "category", "management", "model", "notice", "explanation")
    )
    assert (tmp_path / "cases" / report["key_images"]).read_bytes().startswith(b"\xff\xd8")
    table = pd.read_csv(folder / "predictions.csv")
    assert table["category"].tolist() == [one["category"] for one in reports]
    assert table["call"].tolist() == [one["probability"] >= 0.52 for one in reports]


def assert_shows(page, report):
    decided = page.evaluate("decide(corrections)")
    assert (decided["probability"], decided["base"]) == pytest.approx((report["probability"], report["base"]), abs=1e-5)
    for theirs, ours in zip(decided["findings"], report["descriptors"], strict=True):
        assert theirs == pytest.approx({name: ours[name] for name in theirs}, abs=1e-5)
    shown = {
        name: page.text_content(f"#{name}") for name in ("narrative", "category", "call", "management", "explanation")
    }
    assert shown == {name: report[name] for name in shown}
    assert (page.text_content("#percent"), decided["narrative"]) == (f"{report['percent']:.1f}%", report["narrative"])


def test_the_page_decides_as_python_does_and_its_corrections_come_back(page, cbm_model, three, rules, scored, tmp_path):
    (folder, reports), random = scored, np.random.default_rng(0)
    for turn in range(2):
        tabs = []
        for path, report in zip(sorted(folder.glob("cases/*.html")), reports, strict=True):
            page.goto(path.as_uri())
            assert_shows(page, report)
            page.click("#concepts summary")
            buttons = page.locator("#concepts button:not(.undo)").all()
            for at in [*random.choice(25, 6), *random.choice(len(buttons), 2)]:
                buttons[at].click()
            page.fill("#comment", HOSTILE)
            with page.expect_download() as download:
                page.click("#save")
            download.value.save_as(tmp_path / f"{download.value.suggested_filename[:-4]} ({2 - turn}).csv")
            tabs.append(page.evaluate("corrections"))
        corrected = predict(cbm_model, three, tmp_path / str(turn), "--rules", rules, "--corrections", tmp_path)
        for path, states, before, report in zip(
            sorted(folder.glob("cases/*.html")), tabs, reports, corrected, strict=True
        ):
            page.goto(path.as_uri())
            page.evaluate("states => { corrections = states; draw(); }", states)
            assert_shows(page, report)
            assert report["probability"] != before["probability"]
    page.goto(sorted(tmp_path.glob("1/cases/*.html"))[0].as_uri())
    assert_shows(page, corrected[0])
    assert page.input_value("#comment") == corrected[0]["comment"] == HOSTILE
    page.click("#reset")
    assert_shows(page, reports[0])

    parser = first_arm("cbm", [], {"manifest": str(three), "corrections": str(tmp_path), "register": False}).parser()
    for case in parser.get_parsed_content("cohort").cases:
        labels = parser.get_parsed_content("validate::preprocessing")(case)["concept_labels"]
        states = tabs[[one["case_id"] for one in reports].index(case["case_id"])]
        assert all(state in (-1, label) for state, label in zip(states, labels, strict=True))


def test_hostile_text_stays_text_and_the_page_prints_on_one_sheet(page, scored, tmp_path):
    page.goto(sorted(scored[0].glob("cases/*.html"))[0].as_uri())
    page.fill("#comment", HOSTILE)
    assert page.title() == HOSTILE and page.locator("img[src=x]").count() == 0
    assert all(HOSTILE in page.text_content(place) for place in ("h1", "#management", "#said"))
    with page.expect_download() as download:
        page.click("#save")
    saved = pd.read_csv(download.value.path())
    assert saved["case_id"].tolist() == saved["comment"].tolist() == [f"'{HOSTILE}"]
    page.locator("#slice").fill("0")
    assert page.locator(".panels img:visible").first.get_attribute("alt") == "Subtraction, slice 1"
    page.goto(sorted(scored[0].glob("cases/*.html"))[2].as_uri())
    page.click("#concepts button")
    page.evaluate("document.querySelector('footer p').firstChild.data = 'x'.repeat(400)")  # for this test's 100 bands
    page.fill("#comment", HOSTILE)
    assert page.pdf(format="Letter").count(b"/Type /Page\n") == 1
