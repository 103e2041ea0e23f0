"""Fitted values from a sample of the cohort, for the commands that have no folds."""

from collections.abc import Sequence
from typing import Any

from monai.transforms import Compose

from monai_breast.data.manifest import Case
from monai_breast.errors import InputError
from monai_breast.study.arms import Arm
from monai_breast.study.threads import each_case
from monai_breast.transforms.histogram import fit_reference

_REFERENCE_IMAGES = 50


def sample_fitted(arm: Arm, cases: Sequence[Case]) -> dict[str, Any]:
    """Stand-ins for the `fitted` values that an arm's preprocessing would take from a fold's training cases."""
    if "representation" not in arm.settings:
        return arm.config["fitted"]
    raw = arm.settings["representation"] == "raw"  # its disabled histogram would still have the folds built
    return arm.config["fitted"] | {"histogram": None} if raw else sample_histogram(arm, cases)[0]


def sample_histogram(arm: Arm, cases: Sequence[Case]) -> tuple[dict[str, Any], int]:
    shared = Compose(arm.parser(representation="masked").get_parsed_content("train::shared_transforms"))
    sample = each_case(shared, cases[:: -(-len(cases) // _REFERENCE_IMAGES) or 1], "Fitting the histogram")
    readable = [case for case in sample if not isinstance(case, InputError)]
    # With no readable image in the sample, an even histogram lets the page show the rest, and every problem.
    reference = fit_reference(readable, foreground_key="image_tissue") if readable else [1.0] * 256
    return arm.config["fitted"] | {"histogram": reference}, len(readable)
