"""Running a bundle's own preprocessing on a manifest, to show what its network will see."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser
from monai.transforms import Compose

from monai_breast.bundle_paths import bundle_path
from monai_breast.data.manifest import Case, Manifest
from monai_breast.errors import InputError
from monai_breast.reports.crop_preview import CasePreview, preview_case, write_preview
from monai_breast.reports.lesion_preview import LesionPreview, preview_lesion, write_lesions
from monai_breast.reports.stage_preview import StagePreview, preview_stages, write_stages
from monai_breast.study.arms import Arm, make_arms
from monai_breast.study.threads import Result, attempt, in_threads
from monai_breast.transforms.breast_mask import BreastMaskd
from monai_breast.transforms.histogram import fit_reference
from monai_breast.transforms.lesion_crop import CropLesiond

_REFERENCE_IMAGES = 50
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
    arm = first_arm(bundle, overlays, {**overrides, "manifest": str(manifest)})
    parser = arm.parser()
    if parser["cohort"].get("paired"):
        raise InputError("The preview shows single mammograms. Leave out pairs.json.")
    parser["cohort::labelled"] = False
    return {"baa_mil": _crops, "cbm": _lesions, "cem": _stages}[bundle](
        arm, parser.get_parsed_content("cohort"), output
    )


def _each(show: Callable[[Case], Result], cases: Sequence[Case], title: str) -> Iterator[Result | InputError]:
    def shown(index: int) -> Result | InputError:
        case = cases[index]
        return InputError(*case["problems"]) if "problems" in case else attempt(lambda: show(case))

    return in_threads(shown, len(cases), title)


def _crops(arm: Arm, cohort: Manifest, output: Path) -> list[str]:
    preprocessing = arm.parser().get_parsed_content("validate::preprocessing")

    def show(case: Case) -> CasePreview:
        # The page draws the boxes on the slices, which the last steps replace with their crops.
        cropping = preprocessing.get_index_of_first(lambda step: hasattr(step, "cropper"))
        loaded = preprocessing(case, end=cropping)
        cropped = preprocessing(loaded, start=cropping)
        return preview_case(loaded["image"], cropped, arm.settings["window"])

    return write_preview(output, cohort.cases, _each(show, cohort.cases, "Cropping"), synthetic=cohort.synthetic)


def _lesions(arm: Arm, cohort: Manifest, output: Path) -> list[str]:
    preprocessing = arm.parser().get_parsed_content("validate::preprocessing")
    cropping = preprocessing.get_index_of_first(lambda step: isinstance(step, CropLesiond))

    def show(case: Case) -> LesionPreview:
        placed = preprocessing(case, end=cropping)
        return preview_lesion(placed, preprocessing(placed, start=cropping))

    return write_lesions(output, cohort.cases, _each(show, cohort.cases, "Cropping"), synthetic=cohort.synthetic)


def _stages(arm: Arm, cohort: Manifest, output: Path) -> list[str]:
    """Every stage of the masked representation, whichever the arm uses, and then the arm's own input."""
    cases, representation = cohort.cases, arm.settings["representation"]
    fitted, sampled = _histogram(arm, cases)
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

    about = {"synthetic": cohort.synthetic, "representation": representation, "sampled": sampled}
    return write_stages(output, cases, _each(show, cases, "Masking"), **about)


def sample_fitted(arm: Arm, cases: Sequence[Case]) -> dict[str, Any]:
    """Stand-ins for the `fitted` values that an arm's preprocessing would take from a fold's training cases."""
    if "representation" not in arm.settings:
        return arm.config["fitted"]
    raw = arm.settings["representation"] == "raw"  # its disabled histogram would still have the folds built
    return arm.config["fitted"] | {"histogram": None} if raw else _histogram(arm, cases)[0]


def _histogram(arm: Arm, cases: Sequence[Case]) -> tuple[dict[str, Any], int]:
    shared = Compose(arm.parser(representation="masked").get_parsed_content("train::shared_transforms"))
    sample = _each(shared, cases[:: -(-len(cases) // _REFERENCE_IMAGES) or 1], "Fitting the histogram")
    readable = [case for case in sample if not isinstance(case, InputError)]
    # With no readable image in the sample, an even histogram lets the page show the rest, and every problem.
    reference = fit_reference(readable, foreground_key="image_tissue") if readable else [1.0] * 256
    return arm.config["fitted"] | {"histogram": reference}, len(readable)


def config_files(bundle: str, overlays: Sequence[Path | str]) -> list[str]:
    """`train.json` and its overlays, of which the bundle's own can be given by name."""
    configs = bundle_path(bundle) / "configs"
    return list(map(str, [configs / "train.json", *(one if Path(one).exists() else configs / one for one in overlays)]))


def first_arm(bundle: str, overlays: Sequence[Path | str], overrides: Mapping[str, Any]) -> Arm:
    parser = ConfigParser()
    try:
        parser.read_config(config_files(bundle, overlays))
        parser.read_meta(str(bundle_path(bundle) / "configs" / "metadata.json"))
        parser.update(dict(overrides))
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"The config cannot be read: {error}") from error
    parser.resolve_macro_and_relative_ids()
    return make_arms(parser.get())[0]
