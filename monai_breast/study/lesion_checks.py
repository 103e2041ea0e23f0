"""What an MRI study decides and checks before it trains."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from monai_breast.data.concepts import INPUTS, ConceptBank
from monai_breast.data.manifest import Case
from monai_breast.data.splits import Fold
from monai_breast.errors import InputError, refuse_all
from monai_breast.study.threads import attempt
from monai_breast.transforms.concept_labels import LabelConceptsd
from monai_breast.transforms.lesion_crop import has_input


def choose_readout(
    readout: str, cases: Sequence[Case], folds: Mapping[str, Fold], bank: Mapping[str, Any], min_examples: int
) -> str:
    """`auto` is the concept bottleneck, unless a fold's training lesions can teach it no concept of the images."""
    if readout not in ("auto", "concepts"):
        return readout
    label, visible = LabelConceptsd(bank), ConceptBank(**bank).visible(INPUTS)
    labelled = [attempt(partial(label, case)) for case in cases]
    known = [one for one in labelled if not isinstance(one, InputError)]
    if len(known) < len(cases):  # `check_images` lists these faults with all others
        return "concepts"
    for fold in folds.values():
        labels = np.array([one["concept_labels"] for one in fold.partition(known)["train"]])[:, visible]
        if not (np.minimum((labels == 1).sum(axis=0), (labels == 0).sum(axis=0)) >= min_examples).any():
            if readout == "auto":
                return "black_box"
            raise InputError(
                f"A concept bottleneck needs a concept that {min_examples} training cases have and as many do not. "
                "Label more in the 'concepts' column, absent ones too, or use --readout black_box."
            )
    return "concepts"


def check_size(encoder: str, side: int) -> None:
    if encoder == "volume" and (side % 32 or side < 64):
        raise InputError(f"image_size is {side}, and the volume encoder needs a multiple of 32 from 64.")


def check_inputs(dataset: Any, sequences: Sequence[str], readout: str, chosen: str) -> str:
    """Refuse lesions that have none of an arm's inputs, and return a note on those that lack some."""
    if not sequences and chosen != "size":
        raise InputError("sequences is empty, which only --readout size allows.")
    lesions = map(dataset.__getitem__, range(len(dataset) * bool(sequences)))
    has = {lesion["rows"][0]: [has_input(lesion, name) for name in sequences] for lesion in lesions}
    remedy = "Complete it, remove it, or leave this arm out."
    refuse_all(
        "Inputs", [f"row {n}: it has no {' or '.join(sequences)}. {remedy}" for n in sorted(has) if not any(has[n])]
    )
    lacking = {name: sum(not own[at] for own in has.values()) for at, name in enumerate(sequences)}
    notes = [f"{count} of {len(has)} lesions have no {name}." for name, count in lacking.items() if count]
    if readout == "auto" and chosen != "concepts":
        notes.append(
            "No concept has min_examples training lesions with it and without it, so this arm is the black box."
        )
    return " ".join(notes)
