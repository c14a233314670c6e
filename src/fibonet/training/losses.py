"""The losses: cross-entropy, its class-weighted forms, a locator's and a student's."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Literal, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

LossName = Literal["plain", "weighted", "balanced", "focal"]
# Few pixels are tumour, so their mean cross-entropy is small beside Dice.
_PIXEL_WEIGHT = 5.0


class Distillation(nn.Module):
    """Learning from a teacher's answers (Hinton et al. 2015) and from its features (Romero et al. 2015).

    A teacher knows its training labels by heart, so most of what it adds lies in its features.
    """

    def __init__(
        self, student: nn.Module, head: str, teacher_width: int, answers: float, features: float
    ) -> None:
        super().__init__()
        self.head, self.answers, self.features = head, answers, features
        width = cast(nn.Linear, student.get_submodule(self.head)).in_features
        self.translation = nn.Linear(width, teacher_width)

    @contextmanager
    def observing(self, student: nn.Module) -> Iterator[list[Tensor]]:
        """Yields a list, which gets the features that the student's head is given."""
        given: list[Tensor] = []
        head = student.get_submodule(self.head)
        with head.register_forward_pre_hook(lambda _, inputs: given.append(inputs[0])):
            yield given

    def forward(
        self, loss: Tensor, logits: Tensor, features: Tensor, wanted: Tensor, answers: Tensor | None = None
    ) -> Tensor:
        """`loss` is the labels'. `wanted` and `answers` are the teacher's features and probabilities."""
        if answers is not None:
            loss = loss.lerp(F.cross_entropy(logits.float(), answers), self.answers)
        return loss + self.features * F.mse_loss(self.translation(features).float(), wanted)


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
        """A negative target adds nothing."""
        logits, has_class, targets = logits.float(), targets >= 0, targets.clamp(min=0)
        # Not torch's `weight=`: its mean divides by the weights, making weighted and balanced the same.
        losses = F.cross_entropy(logits, targets, reduction="none", label_smoothing=self.smoothing)
        if self.gamma:
            missed = 1 - logits.softmax(dim=1).gather(1, targets[:, None]).squeeze(1)
            # At exactly 0, a gamma below 1 has an infinite gradient.
            losses = losses * missed.clamp(min=1e-8) ** self.gamma
        return (losses * self.weights[targets] * has_class).sum() / has_class.sum().clamp(min=1)


def outline_loss(logits: Tensor, masks: Tensor, has_mask: Tensor) -> Tensor:
    """Cross-entropy plus soft Dice, for masks (N, H, W) from 0 to 1. Scans without a mask add nothing."""
    probabilities, areas = logits.sigmoid(), masks.sum((1, 2))
    entropy = F.binary_cross_entropy_with_logits(logits, masks, reduction="none").mean((1, 2))
    dice = (2 * (probabilities * masks).sum((1, 2)) + 1) / (probabilities.sum((1, 2)) + areas + 1)
    # An empty mask has no Dice.
    losses = _PIXEL_WEIGHT * entropy + (1 - dice) * (areas > 0)
    return (losses * has_mask).sum() / has_mask.sum().clamp(min=1)
