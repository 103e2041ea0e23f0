"""Sampling part of a volume on another grid, with ITK."""

import numpy as np
import SimpleITK as sitk
from scipy.ndimage import gaussian_filter

from monai_breast.data.boxes import Box
from monai_breast.data.images.volume import Volume


def as_itk(volume: Volume) -> sitk.Image:
    image = sitk.GetImageFromArray(volume.pixels())
    image.SetSpacing(volume.spacing.tolist())
    image.SetDirection((volume.affine[:3, :3] / volume.spacing).ravel().tolist())
    image.SetOrigin(volume.affine[:3, 3].tolist())
    return image


def sample_box(volume: Volume, box: Box, counts: int | np.ndarray) -> Volume:
    """Linear samples that fill a box, `counts` along each of its axes. Outside the volume they are 0."""
    counts = np.broadcast_to(counts, 3)
    steps, block = box.size / counts, volume.around(box.points())
    coarser = np.min(steps) / block.spacing[::-1]
    if coarser.max() > 2:  # or single voxels would stand for their neighbours
        smooth = gaussian_filter(block.pixels(), np.maximum(coarser - 1, 0) / 2, mode="nearest")
        block = Volume.of(smooth, block.affine)
    affine = np.eye(4)
    affine[:3] = np.column_stack([box.axes * steps, box.points(0.5 / counts - 0.5)])
    resampler = sitk.ResampleImageFilter()
    resampler.SetNumberOfThreads(1)  # lesions run side by side
    resampler.SetSize(counts.tolist())
    resampler.SetOutputOrigin(affine[:3, 3].tolist())
    resampler.SetOutputSpacing(steps.tolist())
    resampler.SetOutputDirection(box.axes.ravel().tolist())
    return Volume.of(sitk.GetArrayFromImage(resampler.Execute(as_itk(block))), affine, volume.name)
