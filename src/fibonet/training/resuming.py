"""What Lightning restores from a checkpoint, put right for the machine and the settings of today."""

import math
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR


class Resumption(Callback):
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
