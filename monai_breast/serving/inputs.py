"""What `predict` is given, as cases. This loads without torch, so that a fault is told at once."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from monai_breast.data.layouts import LAYOUTS
from monai_breast.data.manifest import Case, image_cases, read_manifest
from monai_breast.data.model_folder import ModelFolder
from monai_breast.data.paths import visible_files
from monai_breast.data.sheets import SHEET_ENDINGS
from monai_breast.errors import InputError


class Inputs(NamedTuple):
    cases: list[Case]
    from_sheet: bool = False
    synthetic: bool = False


def read_inputs(model: Path, inputs: Sequence[Path], columns: Mapping[str, str] | None) -> Inputs:
    """One manifest, or images and folders."""
    bundle = ModelFolder(model).record()["bundle"]
    if len(inputs) != 1 or inputs[0].suffix.lower() not in SHEET_ENDINGS:
        return Inputs(_given_cases(inputs, bundle))
    manifest = read_manifest(inputs[0], bundle, columns=columns, labelled=False, skip=("concepts", "report"))
    return Inputs(sorted(manifest.cases, key=lambda case: case["rows"]), True, manifest.synthetic)


def _given_cases(inputs: Sequence[Path], bundle: str) -> list[Case]:
    if (kind := LAYOUTS[bundle].case) == "lesion":
        raise InputError("An MRI model needs each lesion's box. Give one manifest, with the columns dce and box.")
    # Where a case is an exam, a folder is its series. Where it is one image, a folder holds many cases.
    listed = (_images_in(path) if path.is_dir() and kind == "image" else [path] for path in inputs)
    paths = [path for group in listed for path in group]
    if any(path.suffix.lower() in SHEET_ENDINGS for path in inputs) or not paths:
        raise InputError("Give either one manifest, or at least one image.")
    return image_cases(paths, bundle)


def _images_in(folder: Path) -> list[Path]:
    """DICOM files can have any name, so only what is known not to be an image is left out."""
    return [
        path for path in visible_files(folder) if path.suffix.lower() not in (*SHEET_ENDINGS, ".html", ".json", ".xml")
    ]
