"""An exported model's members as one network of one tensor, which is what MONAI's own tools can export."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from monai_breast.data.concepts import UNKNOWN
from monai_breast.networks.bottleneck import KINETIC_CONCEPTS
from monai_breast.networks.cbm import ConceptModel
from monai_breast.stats.calibration import LEAST_SCORE

_FULL_SIZE_MM = 1000
_PICTURE_AXES = 4  # of a batch; bags and lesions have one more
Inputs = tuple[torch.Tensor, Mapping[str, torch.Tensor]]


class FoldEnsemble(nn.ModuleList):
    """From `packed` cases, shape (n, *`input_shape`), to their calibrated probabilities, shape (n, 1).

    Args:
        modules: The folds' networks.
        inferer: Calls one of them.
        calibration: Platt's slope and intercept.
        input_shape: Of one case. A bag's first axis may have any length.
        marks: Such as synthetic.
        for_onnx: Whether MONAI's `onnx_export` is building it, which would not say what to install.
    """

    def __init__(
        self,
        modules: Sequence[nn.Module],
        inferer: Callable[..., Mapping[str, torch.Tensor]],
        calibration: Sequence[float],
        input_shape: Sequence[int],
        marks: Sequence[str] = (),
        for_onnx: bool = False,
    ) -> None:
        if for_onnx and not find_spec("onnxscript"):
            raise SystemExit("""Error: ONNX is not installed. Run in the project's folder: pip install ".[onnx]\"""")
        super().__init__(modules)
        self.inferer, self.input_shape = inferer, input_shape
        # MONAI writes no metadata into ONNX, but this name survives.
        self.line = "_".join([*marks, "calibration"]).replace(" ", "_")
        self.register_buffer(self.line, torch.tensor([calibration], dtype=torch.float32), persistent=False)

    def forward(self, cases: torch.Tensor) -> torch.Tensor:
        return torch.cat([self.one_case(case) for case in cases.split(1)])

    def one_case(self, case: torch.Tensor) -> torch.Tensor:
        unpacked = (_unpacked(member, at, case) for at, member in enumerate(self))
        outputs = [self.inferer(images, one, **rest) for one, (images, rest) in zip(self, unpacked, strict=True)]
        score = torch.stack([output["probability"] for output in outputs], dim=1).mean(dim=1, keepdim=True)
        odds = score.clamp(min=LEAST_SCORE) / (1 - score).clamp(min=LEAST_SCORE)
        return functional.linear(torch.cat([odds.log(), torch.ones_like(odds)], 1), getattr(self, self.line)).sigmoid()

    def __prepare_scriptable__(self) -> nn.Module:
        """`torch.jit.script` calls this. The members cannot be scripted, so one case is traced."""
        example = self.get_buffer(self.line).new_ones(1, *self.input_shape)
        with warnings.catch_warnings(action="ignore", category=torch.jit.TracerWarning):  # about fixed sizes
            return _EachCase(torch.jit.trace_module(self, {"one_case": example}, check_trace=False))


class _EachCase(nn.Module):
    def __init__(self, traced: Any) -> None:
        super().__init__()
        self.traced = traced

    def forward(self, cases: torch.Tensor) -> torch.Tensor:
        return torch.cat([self.traced.one_case(case) for case in cases.split(1)])


def packed(member: nn.Module, inputs: Sequence[Inputs]) -> torch.Tensor:
    """One case's inputs for each member as one tensor, as the model's `network_data_format` describes it."""
    images, rest = inputs[0]
    if images.ndim == _PICTURE_AXES:  # each member has its own histogram reference
        return torch.cat([own for own, _ in inputs], dim=1)
    if not isinstance(member, ConceptModel):
        return images
    facts = torch.cat([rest["size"][:, None] / _FULL_SIZE_MM, rest["kinetics"], rest["present"].to(images)], dim=1)
    last = functional.pad(facts, (0, images.shape[2:].numel() - facts.shape[1]))
    return torch.cat([images, last.view(1, 1, *images.shape[2:])], dim=1)


def _unpacked(member: nn.Module, at: int, case: torch.Tensor) -> Inputs:
    if case.ndim == _PICTURE_AXES:
        return case[:, at : at + 1], {}
    if not isinstance(member, ConceptModel):
        return case, {}
    facts, end = case[:, -1, 0, 0], 1 + len(KINETIC_CONCEPTS)
    return case[:, :-1], {
        "size": facts[:, 0] * _FULL_SIZE_MM,
        "kinetics": facts[:, 1:end].round(),
        "present": facts[:, end : end + len(member.inputs)] > 0.5,
        "corrections": torch.full_like(member.bottleneck.trained[None], UNKNOWN, dtype=torch.long),
    }
