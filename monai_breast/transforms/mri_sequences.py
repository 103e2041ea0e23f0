"""From a lesion's files to its volumes and its box."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from monai_breast.data.box_indices import Convention, table_indices
from monai_breast.data.boxes import Box, describe_extent, read_markups, read_mask
from monai_breast.data.images.diffusion import read_adc, read_dwi
from monai_breast.data.images.mri import read_dce, read_volume
from monai_breast.data.images.volume import Volume
from monai_breast.data.images.volumes import VOLUME_ENDINGS
from monai_breast.data.layouts import LAYOUTS
from monai_breast.data.lesion_cells import parse_box, parse_phases
from monai_breast.data.sheets import SHEET_ENDINGS
from monai_breast.errors import InputError
from monai_breast.transforms.lesion_steps import IMAGE_SEQUENCES, LesionTransform

MAX_BOX_MM = 300
_MIDLINE_MM, _BOTH_BREASTS_MM = 15, 250
_USUAL_B = (600, 1500)
_LEAST_SHARE, _NEARLY_ALL = 0.5, 0.9


def volumes_of(lesion: dict[str, Any]) -> list[tuple[str, Volume]]:
    """Each loaded volume with its column, the DCE's first."""
    phases = lesion["dce"].phases if lesion.get("dce") else ()
    others = ((name, lesion[name]) for name in IMAGE_SEQUENCES if lesion.get(name))
    return [*(("dce", phase) for phase in phases), *others]


class LoadSequencesd(LesionTransform):
    """Replace the paths under `dce`, `ce`, `t2`, `dwi` and `adc` with volumes in patient coordinates.

    `dce` becomes a `Dynamic`, and the others a `Volume` or None. ADC is in 10⁻³ mm²/s, and is computed from DWI if it
    is not given. Slices are decoded only when a later step reads them.

    Args:
        sequences: Of `t2`, `dwi` and `adc`, only those listed are read.
    """

    def __init__(self, sequences: Sequence[str] = IMAGE_SEQUENCES) -> None:
        self.sequences = sorted({"t2", "dwi", "adc"}.intersection(sequences))

    def change(self, lesion: dict[str, Any]) -> None:
        typed = LAYOUTS["cbm"].options.items()
        lesion |= {name: parse(lesion[name]) for name, parse in typed if isinstance(lesion.get(name), str)}
        dce, ce, t2, dwi, adc = (lesion.get(name) for name in ("dce", *IMAGE_SEQUENCES))
        if not (dce or ce):
            raise InputError("it has neither dce nor ce.")
        dce = dce and read_dce(parse_phases(str(dce), str) if isinstance(dce, str | Path) else dce)
        lesion.update(dce=dce, ce=ce and read_volume(ce, "ce"), t2=None, dwi=None, adc=None)
        if t2 and "t2" in self.sequences:
            lesion["t2"] = read_volume(t2, "t2")
        if adc and "adc" in self.sequences:
            lesion["adc"], unit = read_adc(adc)
            lesion["facts"]["adc_source"] = f"map in {unit}"
        if dwi and {"dwi", "adc"}.intersection(self.sequences):  # it also guides the registration of ADC
            diffusion = read_dwi(dwi, lesion.get("b_values"))
            lesion["dwi"], lesion["facts"]["b_value"] = diffusion.image, diffusion.b_value
            if diffusion.b_value and not _USUAL_B[0] <= diffusion.b_value <= _USUAL_B[1]:
                lesion["image_doubts"].append(f"its DWI has a b-value of {diffusion.b_value:g}, far from 800")
            if "adc" in self.sequences and not adc and diffusion.adc:
                lesion["adc"], lesion["facts"]["adc_source"] = diffusion.adc, "computed from DWI"
        lesion["image_doubts"] += _compare(volumes_of(lesion))


def _compare(volumes: Sequence[tuple[str, Volume]]) -> list[str]:
    """Refuse volumes that cannot belong together, and return lesser doubts."""
    reference = volumes[0][1]
    if unplaced := [volume.name for _, volume in volumes if not volume.placed]:
        if not all(volume.same_grid(reference) for _, volume in volumes):
            raise InputError(f"{unplaced[0]} has no position in its header. Convert it again, as with dcm2niix.")
        return ["its files have no position, so their voxels are taken to be 1 mm"]
    patients, exams = ({volume.exam[part]: name for name, volume in volumes if volume.exam[part]} for part in (0, 1))
    if len(patients) > 1:
        raise InputError(f"the PatientID differs between its {' and '.join(patients.values())}. Correct the paths.")
    return (
        [f"the scans of its {' and '.join(dict.fromkeys(exams.values()))} are from different exams"]
        if len(exams) > 1
        else []
    )


class LoadBoxd(LesionTransform):
    """Replace `box` with a `Box`, and refuse one that lies outside any volume.

    It may be six numbers, a 3D Slicer markups file, a mask or an index table. `box_label` picks one of several ROIs or
    labels. With `box_convention`, numbers are indices of the first DCE phase, or else of `ce`.
    """

    def change(self, lesion: dict[str, Any]) -> None:
        volumes = volumes_of(lesion)
        box = lesion["box"] = lesion["box"] if isinstance(lesion["box"], Box) else _read_box(lesion, volumes[0][1])
        if not (np.isfinite(box.centre).all() and box.size.min() > 0 and box.size.max() <= MAX_BOX_MM):
            sides = " x ".join(f"{side:.4g}" for side in box.size)
            raise InputError(f"the box measures {sides} mm. Each side must be over 0 and at most {MAX_BOX_MM}.")
        shares = {}
        for name, volume in volumes:
            shares[name] = box.share_within(volume)
            if shares[name] < _LEAST_SHARE:
                raise InputError(
                    f"the box ({describe_extent(box.points())} mm, LPS) lies {'mostly ' * (shares[name] > 0)}outside "
                    f"its {name}, {volume.name} ({describe_extent(volume.whole_extent())}). "
                    "Check that they are of the same breast and exam."
                )
        cut = {name: 1 - share for name, share in shares.items() if share < _NEARLY_ALL}
        lesion["image_doubts"] += [f"{share:.0%} of the box lies outside its {name}" for name, share in cut.items()]
        _find_side(lesion, volumes[0][1])


def _find_side(lesion: dict[str, Any], reference: Volume) -> None:
    """The patient's left is at positive x, unless a conversion has moved the origin out of the scanner's middle."""
    x, across = lesion["box"].centre[0], reference.whole_extent()[:, 0]
    moved = not reference.affine[:3, 3].any() or (np.ptp(across) > _BOTH_BREASTS_MM and abs(across.mean()) > 40)
    seen = None if moved or abs(x) < _MIDLINE_MM else "left" if x > 0 else "right"
    listed = {"L": "left", "R": "right"}.get(lesion.get("side") or "")
    lesion["facts"].update(side=listed or seen, side_source="the manifest" if listed else "scanner coordinates")
    if listed and seen and listed != seen:
        lesion["image_doubts"].append(f"the manifest says {listed}, but its box lies on the scanner's {seen}")


def _read_box(lesion: dict[str, Any], reference: Volume) -> Box:
    source, label = lesion["box"], lesion.get("box_label")
    source = parse_box(str(source), str) if isinstance(source, str | Path) else source
    convention = lesion.get("box_convention") and Convention.parse(lesion["box_convention"])
    if not isinstance(source, str):
        return convention.box(source, reference) if convention else Box.from_millimetres(source)
    path, name = Path(source), source.lower()
    if name.endswith(".json"):
        return read_markups(path, label)
    if name.endswith(VOLUME_ENDINGS):
        box, mask = read_mask(path, label)
        if not (mask.placed or mask.same_grid(reference)):
            raise InputError(f"the mask {path.name} has no position in its header. Save it with its image's.")
        grids = (name for name, volume in volumes_of(lesion) if mask.same_grid(volume))
        lesion["facts"]["box_drawn_on"] = next(grids, "dce")
        return box
    if not name.endswith(SHEET_ENDINGS):
        raise InputError(f"the box {path.name} is none of markups (.mrk.json), a NIfTI or NRRD mask, and a table.")
    if not convention:
        raise InputError(f"{path.name} holds indices. Declare how they count in 'box_convention', such as 'duke'.")
    patient = None if lesion.get("one_of_several") else lesion.get("patient_id")
    return convention.box(table_indices(path, lesion.get("case_id"), patient), reference)
