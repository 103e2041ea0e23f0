import shutil

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import accuracy_score, precision_score, recall_score

from monai_breast.cli import main
from monai_breast.data.reader_study import ReaderStudy
from monai_breast.reports.reader_results import reader_results
from monai_breast.stats.agreement import gwet_ac1, rating_counts
from tests.studies import edited, load


def test_ac1_equals_the_published_values(real_data):
    raw = pd.read_csv(real_data / "stats/gwet_raw4raters.csv", index_col=0)
    found = gwet_ac1(rating_counts(raw, range(1, 6)))
    assert (found["value"], found["error"]) == pytest.approx((0.77544, 0.14295), abs=1e-5)
    assert (found["low"], found["high"]) == pytest.approx((0.461, 1), abs=1e-3)
    found = gwet_ac1(pd.read_csv(real_data / "stats/gwet_distrib6raters.csv", index_col=0).to_numpy())
    assert (found["value"], found["error"]) == pytest.approx((0.4448007, 0.08418757), abs=1e-7)
    assert (found["low"], found["high"]) == pytest.approx((0.264, 0.625), abs=1e-3)


def test_ac1_of_two_raters_equals_the_published_table():
    table = np.array([[13, 0, 0], [0, 20, 7], [0, 4, 56]])
    pairs = pd.DataFrame(np.repeat(np.indices(table.shape).reshape(2, -1).T, table.ravel(), axis=0))
    found = gwet_ac1(rating_counts(pairs, range(3)))
    # The published error divides by n² where ours, as for several raters, divides by n (n - 1).
    assert (found["value"], found["error"] * np.sqrt(0.99)) == pytest.approx((0.8493305, 0.04321747), abs=1e-7)


def test_the_changes_are_those_of_the_papers_reader_2(tmp_path):
    """Her column of Table 3, as (before, after, label, count)."""
    moves = [(4, 3, 0, 12), (4, 2, 1, 2), (3, 2, 0, 1), (5, 4, 1, 9), (3, 4, 1, 1), (2, 3, 0, 2), (4, 5, 1, 2)]
    rows = [move[:3] for move in [*moves, (3, 3, 0, 19), (5, 5, 1, 17)] for _ in range(move[3])]
    lesions = [
        {"patient_id": str(at), "label": label, "call": label, "side": None, "answers": {}, "model_answers": {}}
        | {"codes": {phase: f"L{phase}{at}" for phase in "12"}}
        for at, (_, _, label) in enumerate(rows)
    ]
    study = ReaderStudy(tmp_path, {"A": 3}, {}, lesions, {phase: {"A": list(range(65))} for phase in "12"}, "", [])
    for place, phase in enumerate("12"):
        study.write_worksheet(phase, "A", {at: {"category": row[place]} for at, row in enumerate(rows)})
    counts = " ".join(f"{part}/{whole}" for part, whole in reader_results(study)["readers"]["A"]["changes"].values())
    assert counts == "36/65 29/65 24/29 14/24 0/24 1/24 9/24 5/29 1/5 0/5 2/5 2/5 12/14 2/14 1/1 0/1"


@pytest.fixture(scope="module")
def blank(cbm_model, cbm_manifest, tmp_path_factory):
    def change(table):
        table.loc[:7, "cohort"] = "external"

    folder = tmp_path_factory.mktemp("readers") / "study"
    arguments = [
        str(cbm_model),
        str(edited(cbm_manifest, "read.csv", change)),
        "--readers",
        "A:3",
        "B:4,C:9",
        "--seed",
        "1",
    ]
    assert main(["readers", "worksheets", *arguments, "-o", str(folder)]) == 0
    return folder


@pytest.fixture
def filled(blank, tmp_path):
    assert main(["readers", "example", str(blank), "-o", str(tmp_path / "example")]) == 0
    return tmp_path / "example"


def sheet(folder, phase, reader):
    return pd.read_excel(folder / f"phase{phase}/{reader}.xlsx", header=3, index_col="Lesion")


def test_worksheets_are_blinded_and_shuffled(blank, capsys):
    key = pd.read_csv(blank / "key.csv")
    orders = {tuple(key.set_index(f"phase{p}").loc[sheet(blank, p, r).index, "case_id"]) for p in "12" for r in "ABC"}
    assert (len(key), len(orders)) == (8, 6) and not set(key["phase1"]) & set(key["phase2"])
    for phase in "12":
        for code in key[f"phase{phase}"]:
            page = (blank / f"phase{phase}/pages/{code}.html").read_text()
            assert "synthetic-0" not in page and ("BI-RADS" in page) == ("robability" in page) == (phase == "2")
    book = openpyxl.load_workbook(blank / "phase1/A.xlsx")
    columns = [cell.value for cell in book.active[4]]
    assert len(book.active.data_validations.dataValidation) == len(columns) - 4 and "Margin" in columns
    assert sheet(blank, 1, "A").drop(columns=["Reader", "Side"]).isna().all(axis=None)
    assert main(["readers", "analyse", str(blank)]) == 1 and "No worksheet has" in capsys.readouterr().err
    assert main(["readers", "example", str(blank), "-o", str(blank)]) == 1


def test_the_analysis_equals_scikit_learn_and_scipy(filled, lesions):
    assert main(["readers", "analyse", str(filled)]) == 0
    results, key = load(filled / "results.json"), pd.read_csv(filled / "key.csv")
    truth = [lesions[one]["label"] for one in key["case_id"]]
    for reader in "ABC":
        ours, sheets = results["readers"][reader], [sheet(filled, p, reader).loc[key[f"phase{p}"]] for p in "12"]
        calls = [one["BI-RADS"].to_numpy() >= 4 for one in sheets]
        for phase, own in zip("12", calls, strict=True):
            expected = [score(truth, own) for score in (accuracy_score, recall_score, precision_score)]
            assert list(ours["phases"][phase].values())[:3] == pytest.approx(expected)
        assert ours["help"]["gained"] == ((calls[0] != truth) & (calls[1] == truth)).sum()
        assert ours["times"]["p"] == pytest.approx(
            stats.wilcoxon(*(one["Seconds"].to_numpy() for one in sheets)).pvalue
        )
    assert [group["readers"] for group in results["groups"].values()] == [3, 2, 1]
    page = (filled / "report.html").read_text()
    assert "Synthetic ratings" in page and "synthetic-0" not in page and "synthetic ratings" in results["marks"]


def test_concept_accuracy_counts_the_answers_whose_truth_is_known(filled):
    study = ReaderStudy.open(filled)
    right = {at: one["answers"] | {"category": "3"} for at, one in enumerate(study.lesions)}
    known = [at for at, one in right.items() if "Margin" in one]
    study.write_worksheet("1", "A", right)
    study.write_worksheet("2", "A", right | {known[0]: right[known[0]] | {"Margin": "none of these"}})
    phases, answers = reader_results(study)["readers"]["A"]["phases"], sum(len(one) - 1 for one in right.values())
    assert [phases[phase]["concept_accuracy"] for phase in "12"] == pytest.approx([1, 1 - 1 / answers])


def test_typed_ratings_are_understood_or_listed_and_gaps_are_left_out(filled, blank, capsys):
    path = filled / "phase2/A.xlsx"
    book = openpyxl.load_workbook(path)
    place = {cell.value: cell.column for cell in book.active[4]}

    def analyse(*changes):
        for row, column, value in changes:
            book.active.cell(row, place[column]).value = value
        book.save(path)
        return main(["readers", "analyse", str(filled)])

    shutil.copyfile(blank / "phase2/C.xlsx", filled / "phase2/C.xlsx")
    assert (
        analyse((5, "BI-RADS", "4b"), (6, "BI-RADS", None), (7, "Seconds", "95,5 s"), (8, "Margin", "SPICULATED ")) == 0
    )
    assert [one["rated_twice"] for one in load(filled / "results.json")["readers"].values()] == [7, 8, 0]
    assert analyse((5, "BI-RADS", "3-4"), (6, "Seconds", "2:30"), (7, "Margin", "spiky"), (8, "Lesion", "L1")) == 1
    assert "4 problems" in capsys.readouterr().err
    shutil.copyfile(filled / "phase2/B.xlsx", path)
    assert main(["readers", "analyse", str(filled)]) == 1 and "another reader's" in capsys.readouterr().err
    shutil.rmtree(filled / "phase2")
    assert main(["readers", "analyse", str(filled)]) == 0
    alone = load(filled / "results.json")["readers"]["A"]
    assert alone["help"]["p"] is None and None not in (
        alone["phases"]["1"]["accuracy"],
        alone["model_against_reader"]["p"],
    )
