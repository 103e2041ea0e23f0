"""`report.html` and `metrics.json`. Neither holds a patient id, a file name or a header value."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from monai_breast.data.files import write_json, write_text
from monai_breast.data.study_folder import StudyFolder
from monai_breast.reports.clinical import clinical_sections
from monai_breast.reports.concept_report import concept_sections
from monai_breast.reports.figures import arm_chart, comparison_chart, training_chart
from monai_breast.reports.lesion_report import lesion_sections
from monai_breast.reports.methods import describe_flow, methods_paragraph
from monai_breast.reports.pages import data_uri, write_page
from monai_breast.reports.report_files import ReportFiles
from monai_breast.reports.results import StudyResults
from monai_breast.reports.tables import estimate_table, number, p_text
from monai_breast.stats.bootstrap import REPLICATES
from monai_breast.stats.comparisons import mcnemar, wilcoxon
from monai_breast.stats.metrics import SPECIFICITIES

METRIC_TITLES = {
    "auroc": "AUROC",
    "auprc": "AUPRC",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "f1": "F1",
}
_FIXED_SPECIFICITY = {f"sensitivity_at_specificity_{percent}": f"Specificity {percent}%" for percent in SPECIFICITIES}


def write_report(folder: StudyFolder, prevalence: float | None = None) -> StudyResults:
    """Write both, and `report_files`, from a finished study's stored predictions. `prevalence` replaces its own."""
    results = StudyResults(folder)
    write_json(folder.metrics_path, results.metrics())
    primary, validation, external = (
        {arm: estimates for (arm, name), estimates in results.estimates.items() if name == partition}
        for partition in (results.primary, "validation", "external")
    )
    cases = {arm: results.cases[arm, results.primary] for arm in results.arms}
    by_fold = {arm: results.by_fold(arm) for arm in results.arms}
    readouts = {f"{arm}: {name}": one for arm in results.arms for name, one in results.readouts(arm).items()}
    flow = describe_flow(results)
    methods = methods_paragraph(results, flow, REPLICATES)
    write_text(folder.report_files_path / "methods.txt", f"{methods}\n")
    write_page(
        folder.report_path,
        "study.html",
        record=results.record,
        files=ReportFiles(folder.report_files_path, results.record["marks"]),
        flow=flow,
        methods=methods,
        cohort=_cohort_table(results.record["cohort"]),
        clinical=clinical_sections(folder, results, prevalence or results.record.get("prevalence")),
        protocol=results.protocol,
        chose_checkpoints=any(own.get("checkpoint") != "last" for own in results.record["arms"].values()),
        scored=cases[results.arms[0]],
        replicates=f"{REPLICATES:,}",
        headlines=[(results.headline(arm), results.verdicts[arm]) for arm in results.arms],
        pooled=estimate_table(primary, METRIC_TITLES),
        validation=estimate_table(validation, METRIC_TITLES),
        external=estimate_table(external, METRIC_TITLES),
        spread={"columns": METRIC_TITLES.values(), "rows": [[arm, *_spread(folds)] for arm, folds in by_fold.items()]},
        differences=estimate_table(results.differences(), METRIC_TITLES, sign="+"),
        tests=_tests_table(results, by_fold),
        fixed_specificity=estimate_table(primary, _FIXED_SPECIFICITY),
        readouts=estimate_table(readouts, METRIC_TITLES),
        comparison=comparison_chart(cases, results.record["marks"]) if len(cases) > 1 else None,
        arms={arm: _arm_section(folder, results, arm, by_fold[arm]) for arm in results.arms},
        lesions=lesion_sections(folder, results) if results.record["bundle"] == "cbm" else None,
        bottlenecks=concept_sections(folder, results),
        settings=_settings_table(results.record["arms"]),
    )
    return results


def _cohort_table(cohort: Mapping[str, Any]) -> dict[str, Any]:
    tests = cohort.get("tests", {})
    titles = ["Test", "External test"][: max(map(len, tests.values()), default=0)]
    rows = [[*row, *tests.get(row[0], [""] * len(titles))] for row in cohort["rows"]]
    return {"columns": [*cohort["columns"], *titles], "rows": rows}


def _tests_table(results: StudyResults, by_fold: Mapping[str, pd.DataFrame]) -> dict[str, Any]:
    rows = []
    for title, arms in results.pairs().items():
        cases, areas = results.paired(*arms), results.delong(*arms)
        wins, losses, p = mcnemar(*((one["call"] == one["label"]).to_numpy() for one in cases))
        folds = (wilcoxon(*(by_fold[arm][name].to_numpy() for arm in arms)) for name in ("auroc", "balanced_accuracy"))
        on_cases = (p_text(areas.p), f"z = {number(areas.z)}"), (p_text(p), f"{wins} gained, {losses} lost")
        rows.append([title, *on_cases, *map(p_text, folds)])
    columns = ["DeLong: AUROC", "McNemar: calls", "Wilcoxon: AUROC", "Wilcoxon: balanced accuracy"]
    return {"columns": columns, "rows": rows}


def _spread(folds: pd.DataFrame) -> list[tuple[str, str]]:
    return [(number(folds[name].mean()), f"\N{PLUS-MINUS SIGN} {number(folds[name].std())}") for name in METRIC_TITLES]


def _arm_section(folder: StudyFolder, results: StudyResults, arm: str, by_fold: pd.DataFrame) -> dict[str, Any]:
    folds = results.folds[arm]
    rows = [
        [
            f"Fold {fold}",
            *(number(by_fold.loc[fold, name]) for name in METRIC_TITLES),
            number(result["thresholds"]["probability"]),
            f"{result['best_epoch']} of {len(result['history'])}",
        ]
        for fold, result in folds.items()
        if "history" in result
    ]
    figures = [
        figure | {"fold": fold, "src": data_uri((folder.fold_path(arm, fold) / figure["file"]).read_bytes(), "jpeg")}
        for fold, result in folds.items()
        for figure in result["figures"]
    ]
    key, marks = (arm, results.primary), results.record["marks"]
    pooled = "Ensemble" if results.protocol in ("holdout", "frozen") else "Pooled"
    return {
        "notes": results.notes.get(arm, []),
        "threshold": number(results.ensemble_threshold(arm)),
        "chart": arm_chart(results.rows[key], results.cases[key], pooled, marks),
        "training": training_chart(folds, marks) if rows else None,
        "folds": {"columns": [*METRIC_TITLES.values(), "Threshold", "Epoch kept"], "rows": rows},
        "figures": figures,
    }


def _settings_table(arms: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """One row a setting. Where the arms differ, each value is listed with its arms."""
    rows = []
    for name in dict.fromkeys(name for settings in arms.values() for name in settings):
        users: dict[str, list[str]] = {}
        for arm, settings in arms.items():
            users.setdefault(str(settings.get(name, "as in train.json")), []).append(arm)
        rows.append([name, "; ".join(v if len(users) == 1 else f"{v} ({', '.join(own)})" for v, own in users.items())])
    return {"columns": ["Value"], "rows": rows}
