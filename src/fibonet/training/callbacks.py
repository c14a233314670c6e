"""The callbacks that a `Classifier` brings to any Trainer."""

import logging
import math
from collections.abc import Sequence
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.plugins import TorchSyncBatchNorm
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from fibonet.errors import FibonetError

_WARMUP_STEPS = 10
log = logging.getLogger(__name__)


class NormWarmup(Callback):
    """A new norm takes the plain mean of its first batches.

    Its running variance starts at 1, which takes some 70 steps to fade. A small data set ends training
    sooner, and would be scored at chance.
    """

    def __init__(self) -> None:
        self._momenta: dict[nn.BatchNorm2d | nn.SyncBatchNorm, float] = {}
        self._seen: dict[nn.Module, int] = {}

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        norms = (
            module for module in pl_module.modules() if isinstance(module, nn.BatchNorm2d | nn.SyncBatchNorm)
        )
        self._momenta = {norm: norm.momentum for norm in norms if norm.momentum and norm.track_running_stats}
        # Reading a norm's own count waits for a GPU, so from here on it is kept on the host.
        self._seen = {norm: int(norm.num_batches_tracked or 0) for norm in self._momenta}

    def on_train_batch_start(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        for norm, momentum in self._momenta.items() if trainer.global_step <= _WARMUP_STEPS else ():
            plain_mean = 1 / (self._seen[norm] + 1)
            norm.momentum = max(momentum, plain_mean) if trainer.global_step < _WARMUP_STEPS else momentum
            self._seen[norm] += norm.training

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        for norm, momentum in self._momenta.items():
            norm.momentum = momentum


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
    """Learns classes that are pairs, such as a tumour type and a sequence, as two factors.

    It keeps the head's rows additive. That stays a plain linear layer, so nothing that loads it need know.
    """

    def __init__(self, classes: Sequence[str]) -> None:
        self._projection = additive_projection(classes)

    def on_fit_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._projection = self._projection.to(pl_module.device)
        self._parameters = list(pl_module.network.get_submodule(pl_module.head).parameters())

    def on_before_optimizer_step(self, trainer: Trainer, pl_module: LightningModule, optimizer: Any) -> None:
        self._project([parameter.grad for parameter in self._parameters])

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        # Adam scales each weight's step apart, so an additive gradient alone is not enough.
        self._project(self._parameters)

    @torch.no_grad()
    def _project(self, tensors: Sequence[Any]) -> None:
        for tensor in tensors:
            tensor.copy_(self._projection @ tensor)


class DivergenceCheck(Callback):
    """A callback, so that Lightning's search for a rate, which diverges on purpose, runs without it."""

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        loss = trainer.callback_metrics.get("train/loss")
        if loss is not None and not loss.isfinite():
            raise FibonetError(f"The loss diverged in epoch {trainer.current_epoch + 1}. Lower --model.lr.")


class SyncedActivations(Callback):
    """Lightning's `sync_batchnorm` drops the activation that many of timm's norm layers hold."""

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        # Lightning has no public way to change this plugin once the Trainer exists.
        if type(getattr(trainer.strategy, "_layer_sync", None)) is TorchSyncBatchNorm:
            trainer.strategy._layer_sync = _TimmSync()  # type: ignore[attr-defined]


class _TimmSync(TorchSyncBatchNorm):
    def apply(self, model: nn.Module) -> nn.Module:
        from timm.layers import convert_sync_batchnorm

        return convert_sync_batchnorm(model)

    def revert(self, model: nn.Module) -> nn.Module:
        """Lightning's would drop the activations too. In evaluation, a synchronised norm is a plain one."""
        return model


class Resumption(Callback):
    """Puts what Lightning restores from a checkpoint right for today's machine and settings."""

    def __init__(self) -> None:
        self._schedule_is_stale = False

    def on_load_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        self._schedule_is_stale = True
        for stopping in trainer.early_stopping_callbacks:
            if state := checkpoint["callbacks"].get(stopping.state_key):
                state["patience"] = stopping.patience

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        for optimizer in trainer.optimizers:
            optimizer.register_load_state_dict_pre_hook(_keep_implementation)
            optimizer.register_load_state_dict_post_hook(_follow_layout)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """The stored rate is the old schedule's, which is 0 at the end of a finished run."""
        for config in trainer.lr_scheduler_configs if self._schedule_is_stale else ():
            schedule = config.scheduler
            if not isinstance(schedule, LambdaLR):
                continue
            if config.interval == "step" and trainer.max_steps < 0:
                # An epoch may have another number of steps now.
                steps = math.ceil(trainer.num_training_batches / trainer.accumulate_grad_batches)
                schedule.last_epoch = trainer.current_epoch * steps
            groups = schedule.optimizer.param_groups
            for group, peak, factor in zip(groups, schedule.base_lrs, schedule.lr_lambdas, strict=True):
                group["lr"] = peak * factor(schedule.last_epoch)


def _keep_implementation(optimizer: Optimizer, stored: dict[str, Any]) -> None:
    """Whether the step is fused follows from today's precision and clipping."""
    for group, stored_group in zip(optimizer.param_groups, stored["param_groups"], strict=True):
        stored_group["fused"] = group.get("fused")


def _follow_layout(optimizer: Optimizer) -> None:
    """A fused step reads the state in its weight's memory order, which differs between MPS and the CPU."""
    for weight, state in optimizer.state.items():
        for name, value in state.items():
            if torch.is_tensor(value) and value.ndim and value.shape == weight.shape:
                state[name] = torch.empty_like(weight, dtype=value.dtype).copy_(value)
