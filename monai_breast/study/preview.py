"""Running a bundle's own preprocessing on a manifest, to show what its network will see."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser

from monai_breast.bundle_paths import bundle_path
from monai_breast.data.manifest import Case
from monai_breast.errors import InputError
from monai_breast.reports.crop_preview import CasePreview, preview_case, write_preview
from monai_breast.study.arms import Arm, make_arms
from monai_breast.study.cohort import attempt, in_threads


def preview(
    bundle: str, manifest: Path, output: Path, overlays: Sequence[Path], overrides: Mapping[str, Any]
) -> list[str]:
    """Write `index.html` and `preview.csv`, and return the problems of the cases that could not be shown."""
    arm = first_arm(bundle, overlays, {**overrides, "manifest": str(manifest)})
    parser = arm.parser()
    parser["cohort::labelled"] = False
    cohort = parser.get_parsed_content("cohort")
    preprocessing = parser.get_parsed_content("validate::preprocessing")

    def show(case: Case) -> CasePreview:
        # The page draws the boxes on the slices, which the last steps replace with their crops.
        cropping = preprocessing.get_index_of_first(lambda step: hasattr(step, "cropper"))
        loaded = preprocessing(case, end=cropping)
        cropped = preprocessing(loaded, start=cropping)
        return preview_case(loaded["image"], cropped, arm.settings["window"])

    cases = cohort.cases
    shown: Iterator[CasePreview | InputError]
    shown = in_threads(lambda index: attempt(lambda: show(cases[index])), len(cases), "Cropping")
    return write_preview(output, cases, shown, synthetic=cohort.synthetic)


def first_arm(bundle: str, overlays: Sequence[Path], overrides: Mapping[str, Any]) -> Arm:
    configs = bundle_path(bundle) / "configs"
    files = [configs / "train.json", *(path if path.exists() else configs / path for path in overlays)]
    parser = ConfigParser()
    try:
        parser.read_config([str(file) for file in files])
        parser.read_meta(str(configs / "metadata.json"))
        parser.update(dict(overrides))
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"The config cannot be read: {error}") from error
    parser.resolve_macro_and_relative_ids()
    return make_arms(parser.get())[0]
