"""Batch norm statistics that are right from the first step."""

from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from torch import nn

_STEPS = 10


class NormWarmup(Callback):
    """A new norm takes the plain mean of its first batches.

    Its running variance starts at 1, which takes some 70 steps to fade. A small data set ends training
    sooner, and would be scored at chance.
    """

    def __init__(self) -> None:
        self._momenta: dict[nn.BatchNorm2d | nn.SyncBatchNorm, float] = {}

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        norms = (
            module for module in pl_module.modules() if isinstance(module, nn.BatchNorm2d | nn.SyncBatchNorm)
        )
        self._momenta = {norm: norm.momentum for norm in norms if norm.momentum and norm.track_running_stats}

    def on_train_batch_start(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        # Reading the count waits for a GPU, so it stops with the warm-up.
        for norm, momentum in self._momenta.items() if trainer.global_step <= _STEPS else ():
            seen = int(norm.num_batches_tracked or 0)
            norm.momentum = max(momentum, 1 / (seen + 1)) if trainer.global_step < _STEPS else momentum
