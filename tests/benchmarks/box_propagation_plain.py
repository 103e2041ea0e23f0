"""MONAI resamples each whole sequence to the contrast image's grid, and the lesion is cropped there."""

import json

import numpy as np
import torch
from monai.transforms import LoadImage, Orientation, ResampleToMatch, Resize, SpatialCrop


def load(path):
    return LoadImage(ensure_channel_first=True)(path)


def cubes(volumes, box, size, margin):
    """Shape (sequences, z, y, x) in LPS, from 0 to 255. The first volume is the reference, and the last is ADC."""
    reference = Orientation("LPS", labels=None)(volumes[0])
    aligned = torch.cat([reference, *(ResampleToMatch(dtype=torch.float32)(one, reference) for one in volumes[1:])])
    corners = np.reshape(box, (2, 3))
    centre = np.linalg.inv(reference.affine.numpy()) @ [*(corners.mean(axis=0) * [-1, -1, 1]), 1]
    half = (np.ptp(corners, axis=0).max() / 2 + margin) / reference.pixdim.numpy()
    start, end = (np.round(centre[:3] + 0.5 + side * half).astype(int) for side in (-1, 1))
    cube = Resize((size,) * 3, mode="trilinear")(SpatialCrop(roi_start=start, roi_end=end)(aligned)).as_tensor()
    white = torch.cat([cube[:-1].flatten(1).quantile(0.997, dim=1), torch.tensor([3000.0])])
    return (255 * cube / white.view(-1, 1, 1, 1)).clamp(0, 255).permute(0, 3, 2, 1)


def run(folder):
    lesions = json.loads((folder / "job.json").read_text())
    done = [cubes([load(one[name]) for name in ("ce", "t2", "dwi", "adc")], one["box"], 64, 5) for one in lesions]
    torch.save(done, folder / "plain.pt")
