"""A reader study's `report.html` and `results.json`. Neither names a lesion."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from monai_breast.data.files import write_json
from monai_breast.data.reader_study import PHASES, ReaderStudy
from monai_breast.reports.pages import page_folder, write_page
from monai_breast.reports.reader_figures import agreement_chart, performance_chart, reader_names, time_chart
from monai_breast.reports.reader_results import METRICS, reader_results
from monai_breast.reports.tables import Table, interval_cell, number, p_text

_ARROW = "\N{RIGHTWARDS ARROW}"


def write_reader_report(study: ReaderStudy, experienced_from: float = 5) -> Path:
    results = reader_results(study, experienced_from)
    with page_folder(study.root, "Reader study", ["results.json"], "report.html"):
        _write_page(study, results)
        write_json(study.root / "results.json", json.loads(json.dumps(results), parse_constant=lambda _: None))
    return study.root / "report.html"


def _write_page(study: ReaderStudy, results: Mapping[str, Any]) -> None:
    readers = dict(zip(reader_names(results), results["readers"].values(), strict=True))
    items = {"category": "BI-RADS category"} | {title: title for title in study.questions}
    between = [
        [items[item], *(interval_cell(own[phase], digits=2) for phase in PHASES)]
        for item, own in results["between_readers"].items()
    ]
    within = [
        [title, *(interval_cell(one["between_phases"][item], digits=2) for one in readers.values())]
        for item, title in items.items()
    ]
    changes = [
        [title, *(_share(*one["changes"][title]) for one in readers.values())]
        for title in next(iter(readers.values()))["changes"]
    ]
    write_page(
        study.root / "report.html",
        "readers.html",
        results=results,
        model=study.model,
        performance=_performance_table(readers, results["model"]),
        groups=_group_table(results["groups"]),
        times=_time_table({name: one["times"] for name, one in readers.items()} | {"All readers": results["times"]}),
        between={"columns": [words.capitalize() for words in PHASES.values()], "rows": between},
        within={"columns": list(readers), "rows": within},
        changes={"columns": list(readers), "rows": changes},
        performance_chart=performance_chart(results),
        time_chart=time_chart(results) if results["times"]["1"]["all"] else None,
        agreement_chart=agreement_chart(results, list(items.values())) if len(readers) > 1 else None,
    )


def _share(part: int, whole: int) -> Any:
    return (f"{part}/{whole}", f"{part / whole:.1%}") if whole else "0/0"


def _performance_table(readers: Mapping[str, Any], model: Mapping[str, float]) -> Table:
    titles = METRICS | {"concept_accuracy": "Concept accuracy"}
    rows = [
        [
            name,
            str(one["rated_twice"]),
            *(f" {_ARROW} ".join(number(own[metric], 2) for own in one["phases"].values()) for metric in titles),
            *(
                (p_text(one[test]["p"]), "{gained} gained, {lost} lost".format(**one[test]))
                for test in ("help", "model_against_reader")
            ),
        ]
        for name, one in readers.items()
    ]
    rows.append(["The model", "", *(number(model[metric], 2) for metric in titles), "", ""])
    return {"columns": ["Rated twice", *titles.values(), "With help", "Model against reader"], "rows": rows}


def _group_table(groups: Mapping[str, Any]) -> Table:
    stages = {**{phase: words.capitalize() for phase, words in PHASES.items()}, "difference": "Difference"}
    rows = [
        [
            f"{title} ({group['readers']})" * (stage == "1"),
            words,
            *(interval_cell(one, "+" * (stage == "difference")) for one in group[stage].values()),
        ]
        for title, group in groups.items()
        for stage, words in stages.items()
    ]
    return {"columns": ["", *METRICS.values()], "rows": rows}


def _time_table(times: Mapping[str, Any]) -> Table:
    def cell(own: Mapping[str, float]) -> tuple[str, str]:
        return number(own["median"], 0), f"mean {number(own['mean'], 0)} \N{PLUS-MINUS SIGN} {number(own['sd'], 0)}"

    rows = [
        [name, str(len(own["1"]["all"])), *(cell(own[phase]) for phase in PHASES), p_text(own["p"])]
        for name, own in times.items()
    ]
    return {"columns": ["Timed twice", *(f"Median {words}" for words in PHASES.values()), "Wilcoxon"], "rows": rows}
