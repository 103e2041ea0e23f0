"""The page of `monai-breast check`, with every case's thumbnail from the most doubtful down."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from sklearn.neighbors import NearestNeighbors

from monai_breast.data.manifest import Manifest, describe_rows
from monai_breast.reports.pages import data_uri, write_page
from monai_breast.reports.tables import estimate_cell
from monai_breast.stats.bootstrap import Estimate

TITLE = "monai-breast check"
_MOST_SHOWN, _NEIGHBOURS = 3000, 5


def write_contact_sheet(
    folder: Path,
    cohort: Manifest,
    thumbnails: Mapping[str, bytes],
    doubts: Mapping[str, Sequence[str]],
    *,
    problems: Sequence[Any],
    aurocs: Mapping[str, Estimate],
    **about: Any,
) -> None:
    """Cases with a problem come first, then those with doubts, and then those that look least like any other."""
    faults, oddness = (
        {one.case_id: one.kind for one in problems},
        dict(zip(thumbnails, _oddness(list(thumbnails.values())), strict=True)),
    )
    cases = [case for case in cohort.cases if case["case_id"] in thumbnails]
    cases.sort(
        key=lambda case: (case["case_id"] not in faults, -len(doubts[case["case_id"]]), -oddness[case["case_id"]])
    )
    tiles = [
        {
            "src": data_uri(thumbnails[case["case_id"]], "jpeg"),
            "id": case["case_id"],
            "rows": describe_rows(case["rows"]),
            "label": case["label"],
            "doubts": "; ".join(filter(None, [faults.get(case["case_id"]), *doubts[case["case_id"]]])),
        }
        for case in cases[:_MOST_SHOWN]
    ]
    shortcuts = {"columns": ["AUROC"], "rows": [[name, estimate_cell(one)] for name, one in aurocs.items()]}
    about |= {"signature": TITLE, "synthetic": cohort.synthetic, "excluded": cohort.excluded, "count": len(cases)}
    write_page(folder / "index.html", "check.html", tiles=tiles, problems=problems, shortcuts=shortcuts, **about)


def _oddness(jpegs: Sequence[bytes]) -> np.ndarray:
    """The distance of each picture to the few that are most like it."""
    if len(jpegs) < 2:
        return np.zeros(len(jpegs))
    decoded: Any = (cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE) for jpeg in jpegs)
    small = np.array(
        [cv2.resize(one, (16, 16), interpolation=cv2.INTER_AREA).ravel() for one in decoded], dtype=np.float32
    )
    return NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(small) - 1)).fit(small).kneighbors()[0].mean(axis=1)
