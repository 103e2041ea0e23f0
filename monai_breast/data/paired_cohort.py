"""A cohort of mammograms, regrouped so that a case is an exam's left-right pairs."""

from collections.abc import Sequence
from dataclasses import replace

from monai_breast.data.case_rows import Case
from monai_breast.data.exams import find_exams, place_of
from monai_breast.data.manifest import Manifest
from monai_breast.errors import InputError

_UNPAIRED = "no view of both breasts"


def paired_cohort(manifest: Manifest) -> Manifest:
    """An exam is malignant if any of its paired images is, and has the id of the first. Other images are left out."""
    exams, excluded = [], dict(manifest.excluded)
    for exam in find_exams(manifest.cases):
        cases = [manifest.cases[at] for at in exam]
        by_place = {(place.view, place.side): case for case in cases if (place := place_of(case)).view}
        views = [view for view in ("CC", "MLO") if {(view, "L"), (view, "R")} <= by_place.keys()]
        if views:
            exams.append(_joined([by_place[view, side] for view in views for side in "LR"]))
        else:
            excluded[cases[0]["case_id"]] = _UNPAIRED
    if not exams:
        raise InputError(f"Every exam has {_UNPAIRED}. Fill in the columns side and view.")
    return replace(manifest, cases=sorted(exams, key=lambda case: case["case_id"]), excluded=excluded)


def _joined(images: Sequence[Case]) -> Case:
    lists = {
        name: [entry for one in images for entry in one[name]] for name, own in images[0].items() if type(own) is list
    }
    return images[0] | lists | {"label": max(one["label"] or 0 for one in images)}
