"""A study's cases, and the checks on their images that come before any training."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from monai_breast.data.findings import with_findings
from monai_breast.data.manifest import Manifest, read_manifest
from monai_breast.data.paired_cohort import paired_cohort
from monai_breast.data.paths import content_digest
from monai_breast.errors import InputError
from monai_breast.study.audit import Audit, audit_images
from monai_breast.study.threads import in_threads


def load_cohort(
    path: Path,
    bundle: str,
    shuffle_labels: int | None = None,
    sheets: Mapping[str, Path | None] | None = None,
    paired: bool = False,
    **options: Any,
) -> Manifest:
    """Read a manifest, and give each case the `content` digest by which the cache and the fingerprint know its files.

    Args:
        path: As for `read_manifest`.
        bundle: Likewise.
        shuffle_labels: A seed with which to permute the labels of the cases that are not external, as a control.
        sheets: For MRI, the sheets or folders that replace the `concepts` and `corrections` of the lesions in them.
        paired: For mammograms, whether a case is an exam's left-right pairs.
        options: For `read_manifest`.
    """
    manifest = read_manifest(path, bundle, **options)
    manifest = paired_cohort(manifest) if paired else manifest
    cases, digest = manifest.cases, cache(content_digest)  # lesions share exams and sheets
    for column, source in (sheets or {}).items():
        cases = with_findings(cases, column, source)

    def digests(index: int) -> list[str]:
        try:
            return [digest(file) for file in manifest.layout.files_of(cases[index])]
        except OSError as error:
            raise InputError(f"row {cases[index]['rows'][0]}: {error}") from error

    contents = list(in_threads(digests, len(cases), "Reading files"))
    cases = [case | {"content": content} for case, content in zip(cases, contents, strict=True)]
    if shuffle_labels is not None:
        internal = [case for case in cases if not case["external"]]
        labels = np.random.default_rng(shuffle_labels).permutation([case["label"] for case in internal])
        for case, label in zip(internal, labels.tolist(), strict=True):
            case["label"] = label
    return replace(manifest, cases=cases)


def check_images(dataset: Any, key: str = "image") -> Audit:
    """Prepare every case, and refuse the study if the audit finds any problem."""
    audit = audit_images(dataset.data, dataset.__getitem__, key)
    audit.refuse_problems()
    return audit
