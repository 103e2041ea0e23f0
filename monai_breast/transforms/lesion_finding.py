"""Boxes from enhancement alone, for an annotator to accept or move. No model is involved."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from skimage.filters import threshold_otsu

from monai_breast.data.boxes import Box, box_around
from monai_breast.data.images.mri import Dynamic
from monai_breast.data.images.volume import Volume
from monai_breast.errors import InputError
from monai_breast.transforms.kinetics import early_phase, phase_timing
from monai_breast.transforms.resampling import sample_box

_COARSE_MM, _FINE_MM, _MOST_SAMPLES = 2.0, 0.7, 100
_LESION_MM, _CLICK_MM, _NOISE_MM, _VESSEL_MM = 2.5, 6.0, 0.8, 2.0
_EDGE_SHARE = 0.35  # of the peak enhancement
_BOTH_BREASTS_MM, _STERNUM_MM, _HEART_MM = 250, 15, 100
_CHEST_PENALTY = 0.9
_NEAR_MM, _FAR_MM = 60, 160


@dataclass(frozen=True)
class Enhancement:
    """The early phase less the one before contrast. Without the latter, brightness stands in for it."""

    early: Volume
    before: Volume | None = None

    @classmethod
    def of(cls, dce: Dynamic, given_times: Sequence[float] | None = None) -> "Enhancement":
        """The phases are chosen as for the kinetics, from three slices through the scan."""
        whole, slices = Box.of_volume(dce.phases[0]), dce.phases[0].shape[2]
        middles = whole.points(np.outer([-0.2, 0, 0.2], [0, 0, 1]))
        slabs = [Box(middle, whole.size / [1, 1, slices], whole.axes) for middle in middles]
        signal = np.array(
            [[sample_box(one, slab, np.array([64, 64, 1])).pixels() for slab in slabs] for one in dce.phases]
        )
        before, times, _ = phase_timing(dce, signal.reshape(len(signal), -1), given_times)
        early, unenhanced = (dce.phases[at] for at in (early_phase(before, times), before))
        return cls(_decoded(early), _decoded(unenhanced))

    def within(self, region: Box, counts: np.ndarray) -> Volume:
        early = sample_box(self.early, region, counts)
        return Volume.of(
            early.pixels() - (sample_box(self.before, region, counts).pixels() if self.before else 0), early.affine
        )

    def subtraction(self) -> Volume:
        return self.within(Box.of_volume(self.early), np.array(self.early.shape))

    def propose(self, side: str | None = None, taken: Sequence[Box] = ()) -> Box:
        """Around the strongest compact enhancement in front of the chest, on that `side`, and outside those `taken`."""
        if self.before is None:
            raise InputError(
                "it has no phase before contrast, so no box is proposed. Draw an ROI, or click the lesion."
            )
        whole = Box.holding(self.early.whole_extent(), np.eye(3))
        coarse = self.within(whole, counts := np.ceil(whole.size / _COARSE_MM).astype(int))
        gain, centres = coarse.pixels(), coarse.centres()
        weight = _likelihood(sample_box(self.before, whole, counts).pixels(), centres - whole.centre, side)
        for box in taken:
            weight[box.cube(5).holds(centres)] = 0
        # Vessels are too thin to survive the opening, and diffuse enhancement loses to its surround.
        solid = ndimage.gaussian_filter(ndimage.grey_opening(gain, size=2), _LESION_MM / _COARSE_MM)
        score = weight * (solid - ndimage.uniform_filter(solid, round(_NEAR_MM / _COARSE_MM)) / 2)
        if score.max() <= 0:
            raise InputError("nothing enhances, so no box is proposed. Check the order of its phases.")
        return self.grow([centres.reshape(-1, 3)[score.argmax()]])

    def grow(self, clicks: Sequence[np.ndarray]) -> Box:
        """Around what enhances at these positions. A large lesion gets a second, coarser look."""
        held = Box.holding(np.array(clicks), Box.of_volume(self.early).axes)
        for reach in (_NEAR_MM, _FAR_MM):
            box = self.tighten(region := replace(held, size=held.size + reach), clicks)
            if region.holds(replace(box, size=box.size + 1).points()).all():
                break
        return box

    def tighten(self, rough: Box, clicks: Sequence[np.ndarray] = ()) -> Box:
        """Within a rough box, around what enhances at the clicks, or else most."""
        grid = self.within(rough, np.ceil(rough.size / _FINE_MM).clip(1, _MOST_SAMPLES).astype(int))
        steps, gain = grid.spacing[::-1], ndimage.gaussian_filter(grid.pixels(), _NOISE_MM / grid.spacing[::-1])
        vessel = np.round(_VESSEL_MM / steps).clip(1).astype(int).tolist()
        away = [np.linalg.norm(grid.centres() - click, axis=-1) for click in clicks if rough.holds(click)]
        near = np.min(away, axis=0) <= _CLICK_MM + steps.max() if away else np.ones(gain.shape, dtype=bool)
        peak, floor = ndimage.grey_opening(gain, vessel)[near].max(), max(0, np.percentile(gain, 25))
        bright = ndimage.binary_fill_holes(gain > floor + _EDGE_SHARE * (peak - floor))  # a rim becomes solid
        parts, _ = ndimage.label(ndimage.grey_opening(bright, vessel))
        if peak <= floor or not parts[near].any():
            raise InputError("nothing enhances there. Move the ROI, or draw the box yourself.")
        return box_around(parts == 1 + np.bincount(parts[near], gain[near])[1:].argmax(), grid)


def _decoded(volume: Volume) -> Volume:
    return Volume.of(volume.pixels(), volume.affine, volume.name)


def _likelihood(before: np.ndarray, offsets: np.ndarray, side: str | None) -> np.ndarray:
    """A weight that is low where the heart may be, and 0 in the other breast.

    The arrays are along the patient's axes, and `offsets` are from the middle of the scan.
    """
    left, back = offsets[..., 0], offsets[..., 1]
    both = np.ptp(left) > _BOTH_BREASTS_MM
    # Going back from the nipple, the body covers more of the view; in a scan of both breasts, only at the sternum.
    behind_skin = np.maximum.accumulate(before > threshold_otsu(before) / 2, axis=1)
    covered = behind_skin[:, :, np.abs(left[0, 0]) < (_STERNUM_MM if both else np.inf)].mean(axis=(0, 2))
    chest = np.interp(back - _STERNUM_MM * both, back[0, :, 0], covered)
    weight = 1 - _CHEST_PENALTY * chest * (np.abs(left) < (_HEART_MM if both else np.inf))
    return weight * ((left > 0) == (side == "L")) if both and side else weight
