"""Correcting the patient's movement between sequences, around one lesion."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import SimpleITK as sitk
from skimage.metrics import normalized_mutual_information

from monai_breast.data.boxes import Box
from monai_breast.data.images.volume import Volume
from monai_breast.transforms.kinetics import Kineticsd
from monai_breast.transforms.lesion_steps import LesionTransform
from monai_breast.transforms.resampling import as_itk, sample_box

_CONTEXT_MM = 20
_SAMPLES_A_SIDE = 20
_BINS = 24
_NEGLIGIBLE_MM = 1.0
_LEAST_INFORMATION = 0.01  # what sequences with no anatomy in common stay under


@dataclass(frozen=True)
class Registration:
    """Where the lesion lies in a sequence, from where the headers put it, in LPS mm. Zero if there is a `failure`."""

    shift: np.ndarray
    failure: str = ""


def register(fixed: Volume, moving: Volume, box: Box, max_shift: float = 10.0) -> Registration:
    """Find the translation of highest mutual information, starting from the scanner's own alignment.

    A breast deforms as a whole, but around one lesion it mostly shifts, and a shift leaves the lesion's shape alone.
    The result is judged by a second measure of agreement, on other samples.
    """
    region, none = box.cube(_CONTEXT_MM), np.zeros(3)
    nearby = _within(moving, box.cube(_CONTEXT_MM + max_shift), 3 * _SAMPLES_A_SIDE)
    try:
        shift = _optimum(_within(fixed, region, 2 * _SAMPLES_A_SIDE), nearby)
    except RuntimeError:
        return Registration(none, "ITK could not register it")
    distance = float(np.linalg.norm(shift))
    if not distance <= max_shift:
        return Registration(none, f"the best shift was {distance:.0f} mm, over the limit of {max_shift:g}")
    before, after = _agreement(fixed, moving, region, shift)
    if not after > _LEAST_INFORMATION:
        return Registration(none, "it shares too little anatomy with the contrast image")
    if after < before:
        return Registration(none, "shifting it made the match worse" * (distance > _NEGLIGIBLE_MM))
    return Registration(shift)


def _within(volume: Volume, region: Box, most: int) -> sitk.Image:
    """Averaged down to about `most` voxels a side, which also quietens noise."""
    block = volume.around(region.points())
    factors = np.clip(region.size / most // block.spacing, 1, block.shape).astype(int)
    return sitk.BinShrink(as_itk(block), factors.tolist())


def _optimum(fixed: sitk.Image, moving: sitk.Image) -> np.ndarray:
    method = sitk.ImageRegistrationMethod()
    method.SetNumberOfThreads(1)  # sums are then the same in every run
    method.SetNumberOfWorkUnits(1)
    method.SetMetricAsMattesMutualInformation(_BINS)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(min(1.0, _SAMPLES_A_SIDE**3 / fixed.GetNumberOfPixels()), seed=1)
    method.SetMetricUseFixedImageGradientFilter(False)
    method.SetMetricUseMovingImageGradientFilter(False)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(2.0, 0.1, 40, gradientMagnitudeTolerance=1e-8)
    method.SetShrinkFactorsPerLevel([2, 1])
    method.SetSmoothingSigmasPerLevel([4, 1.5])  # millimetres; with less, noise makes false optima
    method.SetInitialTransform(sitk.TranslationTransform(3))
    return np.array(method.Execute(fixed, moving).GetParameters())


def _agreement(fixed: Volume, moving: Volume, region: Box, shift: np.ndarray) -> list[float]:
    """Normalised mutual information above independence, without the shift and with it, where all have samples."""
    volumes = (fixed, moving, moving.moved(-shift))
    reference, *others = (sample_box(volume, region, 32) for volume in volumes)
    shared = np.all([volume.covers(reference.centres()) for volume in volumes], axis=0)
    first, *seconds = (one.pixels()[shared] for one in (reference, *others))
    if not shared.any() or min(np.ptp(values) for values in (first, *seconds)) == 0:
        return [0.0, 0.0]
    return [float(normalized_mutual_information(first, second, bins=_BINS)) - 1 for second in seconds]


class RegisterSequencesd(LesionTransform):
    """Move `t2`, `dwi` and `adc` so that the lesion lies in `box` on each, as it does on `ce`. ADC follows DWI.

    A sequence whose registration fails keeps the scanner's alignment, and the lesion gets a doubt that says why. A mask
    that was drawn on one of them moves with it, and the kinetics are measured again.

    Args:
        max_shift: In millimetres. A larger one is taken for a failure.
    """

    def __init__(self, max_shift: float = 10.0) -> None:
        self.max_shift = max_shift

    def change(self, lesion: dict[str, Any]) -> None:
        groups = [names for own in (("t2",), ("dwi", "adc")) if (names := [name for name in own if lesion.get(name)])]
        drawn_on = lesion["facts"].get("box_drawn_on")
        for names in sorted(groups, key=lambda names: drawn_on not in names):
            found = register(lesion["ce"], lesion[names[0]], lesion["box"], self.max_shift)
            if drawn_on in names:  # the box is right on this sequence, and moves with it
                lesion["box"] = replace(lesion["box"], centre=lesion["box"].centre - found.shift)
                Kineticsd().change(lesion)
            for name in names:
                lesion[name], lesion["facts"][f"{name}_shift"] = lesion[name].moved(-found.shift), found.shift.tolist()
            if found.failure:
                lesion["image_unregistered"] = True
                lesion["image_doubts"].append(f"its {names[0]} keeps the scanner's alignment, since {found.failure}")
