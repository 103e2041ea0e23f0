"""Running a bundle's own preprocessing on a manifest, to show what its network will see."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from monai_breast.data.manifest import Case
from monai_breast.errors import InputError
from monai_breast.reports.crop_preview import CasePreview, preview_case, write_crops
from monai_breast.reports.lesion_preview import LesionPreview, preview_lesion, write_lesions
from monai_breast.reports.preview_folder import PreviewFolder, preview_folder
from monai_breast.reports.stage_preview import StagePreview, preview_stages, write_stages
from monai_breast.study.arms import Arm, first_arm
from monai_breast.study.sample_fit import sample_histogram
from monai_breast.study.threads import each_case
from monai_breast.transforms.breast_mask import BreastMaskd
from monai_breast.transforms.lesion_crop import CropLesiond

_STAGE_TITLES = {
    "PercentileWindowd": "Window",
    "MatchHistogramd": "Histogram",
    "LocalContrastd": "Local contrast",
    "Clahed": "CLAHE",
    "WaveletDenoised": "Denoised",
    "MaskIntensityd": "Masked",
}


def preview(
    bundle: str, manifest: Path, output: Path, overlays: Sequence[Path], overrides: Mapping[str, Any]
) -> list[str]:
    """Write `index.html` and `preview.csv`, and return the problems of the cases that could not be shown."""
    arm = first_arm(bundle, overlays, {**overrides, "manifest": str(manifest.absolute())})
    parser = arm.parser()
    if parser["cohort"].get("paired"):
        raise InputError("The preview shows single mammograms. Leave out pairs.json.")
    parser["cohort::labelled"] = False
    with preview_folder(output, parser.get_parsed_content("cohort")) as folder:
        {"baa_mil": _crops, "cbm": _lesions, "cem": _stages}[bundle](arm, folder)
    return folder.problems


def _crops(arm: Arm, folder: PreviewFolder) -> None:
    preprocessing = arm.parser().get_parsed_content("validate::preprocessing")

    def show(case: Case) -> CasePreview:
        # The page draws the boxes on the slices, which the last steps replace with their crops.
        cropping = preprocessing.get_index_of_first(lambda step: hasattr(step, "cropper"))
        loaded = preprocessing(case, end=cropping)
        cropped = preprocessing(loaded, start=cropping)
        return preview_case(loaded["image"], cropped, arm.settings["window"])

    write_crops(folder, each_case(show, folder.cohort.cases, "Cropping"))


def _lesions(arm: Arm, folder: PreviewFolder) -> None:
    preprocessing = arm.parser().get_parsed_content("validate::preprocessing")
    cropping = preprocessing.get_index_of_first(lambda step: isinstance(step, CropLesiond))

    def show(case: Case) -> LesionPreview:
        placed = preprocessing(case, end=cropping)
        return preview_lesion(placed, preprocessing(placed, start=cropping))

    write_lesions(folder, each_case(show, folder.cohort.cases, "Cropping"))


def _stages(arm: Arm, folder: PreviewFolder) -> None:
    """Every stage of the masked representation, whichever the arm uses, and then the arm's own input."""
    cases, representation = folder.cohort.cases, arm.settings["representation"]
    fitted, sampled = sample_histogram(arm, cases)
    masked, own = (
        arm.parser(fitted=fitted, **changes).get_parsed_content("validate::preprocessing")
        for changes in ({"representation": "masked", "trim": False}, {})  # masks are written at the image's size
    )

    def show(case: Case) -> StagePreview:
        stages, current = {}, case
        for step in masked.transforms:
            current = step(current)
            if isinstance(step, BreastMaskd):
                found = current
            if title := _STAGE_TITLES.get(type(step).__name__):
                stages[title] = current["image"]
        same = representation == "masked" and not arm.settings["trim"]
        return preview_stages(found, stages | {"Input": (current if same else own(case))["image"]})

    write_stages(folder, each_case(show, cases, "Masking"), representation=representation, sampled=sampled)
