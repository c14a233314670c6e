"""Classes that are pairs, such as a tumour type and a sequence, learnt as two factors."""

import logging
from collections.abc import Sequence
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor

log = logging.getLogger(__name__)


def additive_projection(classes: Sequence[str]) -> Tensor:
    """The matrix that takes any logits to the nearest that are a sum of one score for each factor."""
    pairs = [name.replace("_", " ").rsplit(maxsplit=1) for name in classes]
    if all(len(pair) == 2 for pair in pairs):
        levels = sorted({level for pair in pairs for level in enumerate(pair)})
        design = torch.tensor(
            [[pair[factor] == level for factor, level in levels] for pair in pairs]
        ).double()
        if torch.linalg.matrix_rank(design) < len(classes):
            return (design @ torch.linalg.pinv(design)).float()
    log.info("model.factors has no effect, as the classes are not pairs such as `glioma T1`.")
    return torch.eye(len(classes))


class FactoredHead(Callback):
    """Keeps the head's rows additive. It stays a plain linear layer, so nothing that loads it need know."""

    def __init__(self, classes: Sequence[str]) -> None:
        self._projection = additive_projection(classes)

    def on_fit_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._projection = self._projection.to(pl_module.device)
        self._parameters = list(pl_module.network.get_submodule(pl_module.head).parameters())

    def on_before_optimizer_step(self, trainer: Trainer, pl_module: LightningModule, optimizer: Any) -> None:
        self._project([own.grad for own in self._parameters])

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        # Adam scales each weight's step apart, so an additive gradient alone is not enough.
        self._project(self._parameters)

    @torch.no_grad()
    def _project(self, tensors: Sequence[Any]) -> None:
        for tensor in tensors:
            tensor.copy_(self._projection @ tensor)
