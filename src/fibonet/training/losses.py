"""Cross-entropy and its class-weighted forms."""

from collections.abc import Sequence
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

LossName = Literal["plain", "weighted", "balanced", "focal"]


class ClassificationLoss(nn.Module):
    """The mean over images of class weight × cross-entropy, times (1 − p)^gamma when focal."""

    weights: Tensor

    def __init__(self, name: LossName, class_counts: Sequence[int], smoothing: float, gamma: float) -> None:
        super().__init__()
        counts = torch.tensor(class_counts, dtype=torch.float32)
        weights = torch.ones_like(counts) if name == "plain" else counts.mean() / counts
        if name == "balanced":
            weights /= weights.sum()
        self.register_buffer("weights", weights, persistent=False)
        self.smoothing = smoothing
        self.gamma = gamma if name == "focal" else 0.0

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        logits = logits.float()
        # Not torch's `weight=`: its mean divides by the weights, making weighted and balanced the same.
        losses = F.cross_entropy(logits, targets, reduction="none", label_smoothing=self.smoothing)
        if self.gamma:
            missed = 1 - logits.softmax(dim=1).gather(1, targets[:, None]).squeeze(1)
            # At exactly 0, a gamma below 1 has an infinite gradient.
            losses = losses * missed.clamp(min=1e-8) ** self.gamma
        return (losses * self.weights[targets]).mean()
