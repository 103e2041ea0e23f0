"""The lesions to annotate: their images and boxes. Nothing that it returns holds a label or a path of the manifest."""

import random
from collections import Counter
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from monai_breast.data.annotations import AnnotationFolder, file_name, typed_cells
from monai_breast.data.boxes import Box, markups_boxes, read_mask
from monai_breast.data.images.volume import Volume
from monai_breast.data.manifest import Case, read_manifest
from monai_breast.errors import InputError, refuse_all
from monai_breast.serving.label.options import LabelOptions
from monai_breast.serving.label.scans import same_scan, scan_marks
from monai_breast.study.arms import first_arm
from monai_breast.transforms.lesion_finding import Enhancement
from monai_breast.transforms.mri_sequences import LoadBoxd, LoadSequencesd, volumes_of
from monai_breast.transforms.resampling import as_itk

_KEPT_IMAGES = 8


class UnknownImage(InputError):
    """The id is none of the manifest's."""


class Worklist:
    """One image for each row of the manifest, under its case id.

    Attributes:
        moved: The cases whose boxes were drawn on another scan than the manifest's. Those boxes are kept, and unused.
    """

    def __init__(self, options: LabelOptions) -> None:
        self.options, self.folder = options, AnnotationFolder(options.folder.resolve())
        self.arm = first_arm("cbm", options.overlays, options.settings | {"manifest": str(options.manifest)})
        columns, covariates = (self.arm.settings[name] for name in ("columns", "covariates"))
        manifest = read_manifest(options.manifest, "cbm", columns=columns, labelled=False, optional=("box",))
        refuse_all(options.manifest.name, [line for _, line in manifest.problems])
        self.cells, self.synthetic = (
            typed_cells(options.manifest, manifest.cases, columns, covariates),
            manifest.synthetic,
        )
        # Sheets and ids are often sorted by label.
        self.cases = {case["case_id"]: case for case in random.sample(manifest.cases, len(manifest.cases))}
        self.scratch, self.offered = self.folder.root / ".scratch", Counter[str]()
        self._drawn = self.folder.having_boxes(self.cases)
        self.moved = set(filter(self._drawn_elsewhere, self._drawn))
        self.enhancement = lru_cache(2)(self._enhancement)

    def case(self, case_id: Any) -> Case:
        """With its latest box."""
        if not isinstance(case_id, str) or case_id not in self.cases:
            raise UnknownImage("There is no such image. Only the manifest's cases are served, by their ids.")
        case, revisions = self.cases[case_id], self._revisions(case_id)
        return case | {"box": str(revisions[-1]), "box_label": None, "box_convention": None} if revisions else case

    def submitted(self) -> list[str]:
        return [case_id for case_id in self.cases if self._revisions(case_id)]

    def waiting(self) -> list[str]:
        """Those without any box first, and then those with the manifest's."""
        done = set(self.submitted())
        return sorted((one for one in self.cases if one not in done), key=lambda one: bool(self.cases[one]["box"]))

    def offer(self, case_ids: list[str]) -> str | None:
        """The first of those that were offered least often, so that asking again skips a case."""
        if (chosen := min(case_ids, key=self.offered.__getitem__, default=None)) is not None:
            self.offered[chosen] += 1
        return chosen

    def image_path(self, case_id: str) -> Path:
        """A NRRD file of the pixels and their geometry, with no other header field."""
        path = self.scratch / f"{file_name(self.case(case_id)['case_id'])}.nrrd"
        if not path.exists():
            for old in sorted(self.scratch.glob("*.nrrd"), key=lambda one: -one.stat().st_mtime)[_KEPT_IMAGES - 1 :]:
                old.unlink()
            found = self.enhancement(case_id)
            partial = path.with_name("partial.nrrd")  # ITK goes by the ending
            sitk.WriteImage(as_itk(found.subtraction() if self.options.subtract else found.early), partial)
            partial.replace(path)
        return path

    def stored_box(self, case_id: str) -> Box | None:
        case = self.case(case_id)
        return LoadBoxd()(LoadSequencesd(())(case))["box"] if case["box"] else None

    def proposed_box(self, case_id: str) -> Box:
        """It avoids the boxes of the exam's other lesions."""
        case = self.case(case_id)
        others = [name for name, one in self.cases.items() if name != case_id and one["dce"] == case["dce"]]
        taken = filter(None, map(self.stored_box, others if case["dce"] else ()))
        return self.enhancement(case_id).propose(case["side"], list(taken))

    def tightened_box(self, case_id: str, roi: Any, clicks: Any) -> Box:
        """From Slicer's `[i0, i1, j0, j1, k0, k1]`, which is neither sorted nor clipped, or its points `[i, j, k]`."""
        found = self.enhancement(case_id)
        points = list(found.early.positions(_indices(clicks or [], "foreground", 3)))
        if not roi:
            if not points:
                raise InputError("Draw an ROI around the lesion, or click in it.")
            return found.grow(points)
        corners = _indices([roi], "roi", 6).reshape(3, 2).T.clip(0, np.subtract(found.early.shape, 1))
        rough = Box.from_indices(corners[0], corners[1], found.early)
        flat = np.ptp(corners, axis=0) <= 1  # as when it was drawn in one view
        return found.tighten(replace(rough, size=np.where(flat, rough.size.max(), rough.size)), points)

    def submit(self, case_id: str, file: Path, annotator: str) -> None:
        """Keep the one box of a markups file or a label image."""
        case = self.case(case_id)
        try:
            box, *others = markups_boxes(file) if file.suffix.lower() == ".json" else [read_mask(file)[0]]
        except InputError as error:
            raise InputError(str(error).replace(f"{file.name}: it", "The submission")) from error
        if not all(map(box.same_as, others)):
            raise InputError(
                f"There are {len(others) + 1} boxes. Delete all but this lesion's, and submit again. "
                "Another lesion needs its own row in the manifest."
            )
        LoadBoxd()(LoadSequencesd(())(case) | {"box": box})
        self.folder.add(case_id, box, annotator, scan_marks(case))
        self._drawn.add(case_id)
        self.moved.discard(case_id)
        self.write_manifest()

    def placement(self, case_id: str) -> dict[str, Any]:
        """For each sequence, the first and last voxel `[i, j, k]` of the box, and how much of it lies within."""
        box, lesion = self.stored_box(case_id), LoadSequencesd()(self.case(case_id))
        volumes: dict[str, Volume] = dict(reversed(volumes_of(lesion)))
        return {
            name: {"voxels": (box.index_bounds(one) + np.array([[0.49], [-0.49]])).round().astype(int).tolist()}
            | {"share_inside": box.share_within(one)}
            for name, one in volumes.items()
            if box
        }

    def write_manifest(self, path: Path | None = None) -> None:
        """A study refuses a row without a label, so those are left out, unless no row has one."""
        names = [name for name, cells in self.cells.items() if cells.get("label")] or self.cells
        cases = sorted(map(self.case, names), key=lambda case: case["rows"])
        self.folder.write_manifest(path or self.folder.manifest_path, cases, self.cells)

    def _revisions(self, case_id: str) -> list[Path]:
        return self.folder.revisions(case_id) if case_id in self._drawn and case_id not in self.moved else []

    def _drawn_elsewhere(self, case_id: str) -> bool:
        revisions = self.folder.revisions(case_id)
        return bool(revisions) and not same_scan(self.cases[case_id], self.folder.about(revisions[-1]))

    def _enhancement(self, case_id: str) -> Enhancement:
        lesion = LoadSequencesd(())(self.case(case_id))
        return Enhancement.of(lesion["dce"], lesion["phase_times"]) if lesion["dce"] else Enhancement(lesion["ce"])


def _indices(rows: Any, name: str, width: int) -> np.ndarray:
    try:
        numbers = np.array(rows, dtype=float).reshape(len(rows), width)
    except (TypeError, ValueError):
        numbers = np.array(np.nan)
    if not np.isfinite(numbers).all() or len(numbers) > 100:
        raise InputError(f"{name} takes {width} voxel indices{' for each of up to 100 points' * (width == 3)}.")
    return numbers
