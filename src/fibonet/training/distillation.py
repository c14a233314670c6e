"""Learning from a teacher's answers (Hinton et al. 2015) and from its features (Romero et al. 2015)."""

from typing import cast

import torch.nn.functional as F
from torch import Tensor, nn


class Distillation(nn.Module):
    """A teacher knows its training labels by heart, so most of what it adds lies in its features."""

    def __init__(
        self, student: nn.Module, head: str, teacher_width: int, answers: float, features: float
    ) -> None:
        super().__init__()
        self.head, self.answers, self.features = head, answers, features
        width = cast(nn.Linear, student.get_submodule(self.head)).in_features
        self.translation = nn.Linear(width, teacher_width)

    def observe(self, student: nn.Module, images: Tensor) -> tuple[Tensor, Tensor]:
        """The student's logits, and the features that its head was given."""
        given: list[Tensor] = []
        head = student.get_submodule(self.head)
        with head.register_forward_pre_hook(lambda _, inputs: given.append(inputs[0])):
            return student(images), given[0]

    def forward(
        self, loss: Tensor, logits: Tensor, features: Tensor, wanted: Tensor, answers: Tensor | None = None
    ) -> Tensor:
        """`loss` is the labels'. `wanted` and `answers` are the teacher's features and probabilities."""
        if answers is not None:
            loss = loss.lerp(F.cross_entropy(logits.float(), answers), self.answers)
        return loss + self.features * F.mse_loss(self.translation(features).float(), wanted)
