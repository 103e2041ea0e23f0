"""A study's cases, and the checks on their images that come before any training."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import torch
from scipy.stats import fisher_exact
from tqdm import tqdm

from monai_breast.data.files import content_digest
from monai_breast.data.findings import with_findings
from monai_breast.data.manifest import Manifest, read_manifest
from monai_breast.errors import InputError, input_error_behind, refuse_all

_MAX_READERS = 4  # each may hold a whole volume
_TELLS = {
    "searched": ("are whole volumes, and the rest chosen slices", "Choose slices for all, or for none."),
    "small_mask": ("have a mask that leaves out most of the breast", "Give masks of the breast, not of lesions."),
    "own_mask": ("have a mask of your own", "Give masks to both classes alike."),
    **{
        f"lacks_{name}": (f"have no {name}", "Complete them, or leave that input out with --sequences.")
        for name in ("t2", "dwi", "adc", "tic")
    },
    "lacks_delayed": ("have no delayed kinetics", "Complete them, or leave tic out with --sequences."),
}
_NOTES = {
    "doubts": "are doubtful, and were used; the preview shows them first.",
    "own_mask": "have masks of your own.",
    "unregistered": "have a sequence that could not be registered, and keeps the scanner's alignment.",
    "extracted": "take their concept labels from their report, by rules that no one has checked.",
    "flagged": "have no concept labels, since their report describes several lesions or contradicts itself.",
    "untimed": "have a DCE without timing, so its first phase after contrast counts as the early one.",
}
Result = TypeVar("Result")


def load_cohort(
    path: Path,
    bundle: str,
    shuffle_labels: int | None = None,
    sheets: Mapping[str, Path | None] | None = None,
    **options: Any,
) -> Manifest:
    """Read a manifest, and give each case the `content` digest by which the cache and the fingerprint know its files.

    Args:
        path: As for `read_manifest`.
        bundle: Likewise.
        shuffle_labels: A seed with which to permute the labels of the cases that are not external, as a control.
        sheets: For MRI, the sheets or folders that replace the `concepts` and `corrections` of the lesions in them.
        options: For `read_manifest`.
    """
    manifest = read_manifest(path, bundle, **options)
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


def in_threads(function: Callable[[int], Result], count: int, title: str) -> Iterator[Result]:
    """`function` of each index, in order, with a progress bar if it takes a while."""
    pool = ThreadPoolExecutor(min(_MAX_READERS, torch.get_num_threads()))
    try:
        yield from tqdm(
            pool.map(function, range(count)), title, count, leave=False, unit="case", delay=2, mininterval=1
        )
    finally:
        pool.shutdown(cancel_futures=True)


def attempt(function: Callable[[], Result]) -> Result | InputError:
    """A function's result, or the fault in the user's input that stopped it."""
    try:
        return function()
    except Exception as error:
        if (ours := input_error_behind(error)) is None:
            raise
        return InputError(*ours.args)  # without the traceback, whose frames hold the pixels


def check_images(dataset: Any, key: str = "image") -> str:
    """Prepare every case. List all that cannot be read and all pixels that two patients share, then check for tells.

    Returns:
        A note for the report, if some cases are doubtful or have masks of the user's own.
    """
    cases: Sequence[dict[str, Any]] = dataset.data

    def facts(index: int) -> tuple[dict[str, int], dict[str, bool]]:
        case = dataset[index]
        return case[f"{key}_digests"], {name: bool(case.get(f"{key}_{name}")) for name in (*_TELLS, *_NOTES)}

    owners: dict[str, tuple[str, int]] = {}
    problems: set[str] = set()
    traits = []
    prepared = in_threads(lambda index: attempt(lambda: facts(index)), len(cases), "Preparing images")
    for case, found in zip(cases, prepared, strict=True):
        if isinstance(found, InputError):
            problems.update(found.args)
            continue
        traits.append(found[1] | {"label": case["label"], "external": case["external"]})
        for digest, row in found[0].items():
            patient, first_row = owners.setdefault(digest, (case["patient_id"], row))
            if patient != case["patient_id"]:
                both = f"patients {case['patient_id']!r} and {patient!r} (row {first_row})"
                problems.add(f"row {row}: {both} have the same pixels, which would leak. Correct or remove one.")
    refuse_all("Images", sorted(problems, key=lambda line: ([*map(int, re.findall(r"^row (\d+)", line))], line)))
    table = pd.DataFrame(traits)
    _check_tells(table[~table["external"]])
    notes = (f"{table[name].sum()} of {len(table)} cases {text}" for name, text in _NOTES.items() if table[name].any())
    return " ".join(notes)


def _check_tells(cases: pd.DataFrame) -> None:
    """Treating the cancers apart is natural, and lets a network score perfectly without seeing any."""
    for name, (what, remedy) in _TELLS.items():
        counts = np.array([np.bincount(cases[name][cases["label"] == label], minlength=2) for label in (0, 1)])
        totals = counts.sum(axis=1)
        if np.ptp(counts[:, 1] / totals) > 0.2 and fisher_exact(counts).pvalue < 0.05:
            raise InputError(
                f"{counts[1, 1]} of {totals[1]} malignant cases and {counts[0, 1]} of {totals[0]} others {what}. "
                f"That alone gives the label away. {remedy}"
            )
