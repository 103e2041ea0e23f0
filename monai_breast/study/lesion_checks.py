"""What an MRI study decides and checks before it trains."""

from collections.abc import Sequence
from typing import Any

from monai_breast.data.manifest import Case
from monai_breast.errors import InputError, refuse_all
from monai_breast.transforms.lesion_crop import has_input


def choose_readout(readout: str, cases: Sequence[Case]) -> str:
    """`auto` is the concept bottleneck, unless there are no concept labels to learn it from."""
    labelled = any(case["concepts"] or case["corrections"] for case in cases if not case["external"])
    if readout == "concepts" and not labelled:
        raise InputError("A concept bottleneck needs the manifest's 'concepts' column. Or use --readout black_box.")
    return ("concepts" if labelled else "black_box") if readout == "auto" else readout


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
            "The manifest has no concept labels, so this arm is the black box, and explains nothing by concept."
        )
    return " ".join(notes)
