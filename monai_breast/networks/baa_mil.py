"""BAA-MIL and its ablations. A bag has shape (slices, sides, height, width), with values from 0 to 1."""

import torch
from torch import nn

from monai_breast.errors import InputError
from monai_breast.networks.selection import padded, places, sent
from monai_breast.networks.tracing import recording

FUSIONS = ("asymmetry", "mean", "single", "none")
# Evaluation goes in passes, which bound memory and stay in a CPU's cache.
_CPU_PASS_PIXELS, _GPU_PASS_PIXELS = 8 * 224**2, 128 * 224**2


class GatedAttention(nn.Module):
    """One logit for each instance (Ilse et al. 2018)."""

    def __init__(self, features: int, hidden: int) -> None:
        super().__init__()
        self.content, self.gate = nn.Linear(features, hidden), nn.Linear(features, hidden)
        self.score = nn.Linear(hidden, 1, bias=False)  # a softmax follows, which would cancel a bias

    def forward(self, instances: torch.Tensor) -> torch.Tensor:
        return self.score(self.content(instances).tanh() * self.gate(instances).sigmoid()).squeeze(-1)


class BAAMIL(nn.Module):
    """Bilateral-asymmetry-aware multiple-instance learning, as in the paper's Table 1.

    Args:
        encoder: Shared by all crops. It returns maps with `encoder.features` channels.
        fusion: `asymmetry` joins the mean of the sides and their absolute difference; `mean` keeps only the former;
            `single` sees only the first side; `none` is the per-crop baseline, with one linear head and no pooling.
        pooling: `attention` or `mean`, across slices.
        readout: Which output is `probability`: `slices` (their weighted probabilities) or `case_head`.
        training_slices: Most slices of one bag in a training step, which bounds its time and memory.
    """

    def __init__(
        self,
        encoder: nn.Module,
        *,
        fusion: str = "asymmetry",
        pooling: str = "attention",
        readout: str = "slices",
        descriptor_size: int = 256,
        attention_size: int = 128,
        dropout: float = 0.4,
        training_slices: int = 8,
    ) -> None:
        super().__init__()
        for name, value, valid in (
            ("fusion", fusion, FUSIONS),
            ("pooling", pooling, ("attention", "mean")),
            ("readout", readout, ("slices", "case_head")),
        ):
            if value not in valid:
                raise InputError(f"{name} is one of {', '.join(valid)}, not {value!r}.")
        self.encoder, self.fusion, self.readout, self.training_slices = encoder, fusion, readout, training_slices
        features: int = encoder.features  # type: ignore[assignment]
        per_crop = fusion == "none"
        size = features if per_crop else descriptor_size
        self.descriptor = nn.Sequential()
        if not per_crop:
            inputs = 2 * features if fusion == "asymmetry" else features
            self.descriptor.extend([nn.Linear(inputs, size), nn.LayerNorm(size), nn.SiLU(), nn.Dropout(dropout)])
        self.slice_head = nn.Linear(size, 2)
        self.case_head = None if per_crop else nn.Linear(size, 2)
        self.attention = GatedAttention(size, attention_size) if pooling == "attention" and not per_crop else None

    def forward(
        self, bags: torch.Tensor, mask: torch.Tensor | None = None, searched: torch.Tensor | None = None
    ) -> dict[str, torch.Tensor]:
        """Score a batch of padded bags.

        Args:
            bags: Shape (cases, slices, sides, height, width).
            mask: Shape (cases, slices), best on the CPU. False marks padding, which never reaches the encoder.
            searched: Shape (cases,); True for whole volumes. In training, such a bag is first encoded without
                gradients and cut down to its most distinct slices. Long bags of chosen slices are sampled instead.

        Returns:
            By case: `probability`, both read-outs as `probability_slices` and `probability_case_head`, and
            `case_logits`. By slice: `attention`, `slice_probability`, `slice_logits` and the `mask` that was used.
            `summary_logits` are the slice head's for the maximum of each feature over a bag.
            The per-crop baseline has no case head, and its `slice_logits` have one entry for each side.
        """
        if mask is None:
            mask = torch.ones_like(bags[:, :, 0, 0, 0], dtype=torch.bool, device=None if recording() else "cpu")
        if self.training and searched is not None:
            mask = self._sampled(self._most_distinct(bags, mask, searched))
        return self.classify(self.feature_maps(_chosen(bags, mask)), mask)

    def feature_maps(self, pairs: torch.Tensor) -> torch.Tensor:
        """From (slices, sides, height, width) to (slices, sides, features, rows, columns)."""
        pairs = pairs[:, :1] if self.fusion == "single" else pairs
        if self.training or recording():
            return self.encoder(pairs)
        pixels = _CPU_PASS_PIXELS if pairs.is_cpu else _GPU_PASS_PIXELS
        return torch.cat([self.encoder(part) for part in pairs.split(max(1, pixels // pairs[0].numel()))])

    def classify(self, maps: torch.Tensor, mask: torch.Tensor) -> dict[str, torch.Tensor]:
        """The part of `forward` after `feature_maps`. It is cheap, so it always runs in full precision."""
        with torch.autocast(maps.device.type, enabled=False):
            features = self._fuse(maps)
            slices = _padded(self.descriptor(features), mask, 0.0)
            slice_logits = self.slice_head(slices)
            slice_probability = slice_logits.softmax(-1)[..., 1].mean(dim=2)
            scores = self.attention(slices[:, :, 0]) if self.attention else torch.zeros_like(slice_probability)
            real = mask if recording() else sent(mask, maps.device)
            attention = scores.masked_fill(~real, -torch.inf).softmax(dim=1)
            output = {
                "mask": real,
                "attention": attention,
                "slice_logits": slice_logits,
                "slice_probability": slice_probability,
                "probability": (attention * slice_probability).sum(dim=1).clamp(0, 1),
            }
            summary = _padded(features, mask, -torch.inf).amax(dim=(1, 2))
            output["summary_logits"] = self.slice_head(self.descriptor(summary))
            if self.case_head is not None:
                output["case_logits"] = self.case_head((attention[..., None] * slices[:, :, 0]).sum(dim=1))
                output["probability_slices"] = output["probability"]
                output["probability_case_head"] = output["case_logits"].softmax(-1)[:, 1]
                output["probability"] = output[f"probability_{self.readout}"]
            return output

    def _fuse(self, maps: torch.Tensor) -> torch.Tensor:
        """From feature maps to (slices, 1, features); the baseline keeps its sides apart."""
        sides = maps.float().mean(dim=(-2, -1))
        if self.fusion == "none":
            return sides
        mean = sides.mean(dim=1, keepdim=True)
        return torch.cat([mean, (sides[:, :1] - sides[:, 1:]).abs()], dim=-1) if self.fusion == "asymmetry" else mean

    def _sampled(self, mask: torch.Tensor) -> torch.Tensor:
        if mask.sum(dim=1).max() <= self.training_slices:
            return mask
        drawn = (torch.rand(mask.shape, device=mask.device) + mask).topk(self.training_slices).indices
        return mask & torch.zeros_like(mask).scatter(1, drawn, True)

    @torch.no_grad()
    def _most_distinct(self, bags: torch.Tensor, mask: torch.Tensor, searched: torch.Tensor) -> torch.Tensor:
        """Greedily pick the slices that add most to the bag's feature maxima.

        They are the slices that the summary, and so the slice loss, depends on most.
        """
        long = searched & (mask.sum(dim=1) > self.training_slices)
        if not long.any():
            return mask
        self.eval()
        features = self._fuse(self.feature_maps(_chosen(bags, mask & long[:, None]))).flatten(1)
        self.train()
        features = features.chunk(2, dim=1)[1] if self.fusion == "asymmetry" else features
        unused, cases = mask[long], torch.arange(int(long.sum()), device=mask.device)
        features = features.to(mask.device)  # the one wait for a GPU, in a step that has encoded whole volumes
        reached = _padded(features, unused, torch.inf).amin(dim=1, keepdim=True)
        features = _padded(features, unused, 0.0)
        for _ in range(self.training_slices):
            best = (features - reached).relu().sum(dim=-1).masked_fill(~unused, -1).argmax(dim=1)
            unused[cases, best] = False
            reached = torch.maximum(reached, features[cases, best, None])
        kept = mask.clone()
        kept[long] &= ~unused
        return kept


def _chosen(bags: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """A recorded graph takes one bag, which has no padding."""
    return bags[0] if recording() else bags.flatten(0, 1).index_select(0, places(mask, bags))


def _padded(valid: torch.Tensor, mask: torch.Tensor, fill: float) -> torch.Tensor:
    return valid[None] if recording() else padded(valid, mask, fill)
