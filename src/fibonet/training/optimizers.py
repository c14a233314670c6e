"""The optimisers and learning-rate schedules."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.cli import ReduceLROnPlateau, instantiate_class
from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

OptimizerName = Literal["auto", "muon", "adamw"]
ScheduleName = Literal["warmup_linear", "paper", "constant"]
_PAPER_FLAT_EPOCHS = 13
_PAPER_DECAY = 0.9
# An odd quintic that lifts small singular values quickly, and leaves them between about 0.7 and 1.2.
_POLYNOMIAL = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 5
_MOMENTUM = 0.9
# The root mean square of an update, as a share of the rate. It is near AdamW's, so one rate serves both.
_UPDATE_SIZE = 0.3
# The work grows with the cube of the filters. Beyond this it would outweigh the layer's own.
_MOST_FILTERS = 256


def optimizer_config(
    parameters: list[nn.Parameter],
    recipe: Mapping[str, Any],
    replacements: Mapping[str, dict[str, Any]],
    trainer: Trainer,
) -> OptimizerLRSchedulerConfig:
    """`recipe` has a `Classifier`'s arguments. `replacements` may name another optimizer or lr_scheduler."""
    if "optimizer" in replacements:
        optimizer = instantiate_class((parameters,), replacements["optimizer"])
    else:
        optimizer = (Muon if recipe["optimizer"] == "muon" else torch.optim.AdamW)(
            [
                {"params": [p for p in parameters if p.ndim > 1], "weight_decay": recipe["weight_decay"]},
                {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
            ],
            lr=recipe["lr"],
            # In mixed precision a fused optimiser cannot be clipped, and gets its gradients still scaled.
            fused=not (trainer.gradient_clip_val or trainer.precision == "16-mixed"),
        )
    schedule: Any = {"interval": "epoch"}
    if "lr_scheduler" in replacements:
        scheduler = instantiate_class(optimizer, replacements["lr_scheduler"])
        if isinstance(scheduler, ReduceLROnPlateau):
            schedule["monitor"] = scheduler.monitor
    elif recipe["schedule"] == "warmup_linear":
        steps = int(trainer.estimated_stepping_batches)
        scheduler = LambdaLR(optimizer, lambda step: warmup_linear_factor(step, steps, recipe["warmup"]))
        schedule["interval"] = "step"
    else:
        scheduler = LambdaLR(optimizer, paper_factor if recipe["schedule"] == "paper" else lambda _: 1.0)
    return {"optimizer": optimizer, "lr_scheduler": schedule | {"scheduler": scheduler}}


def paper_factor(epoch: int) -> float:
    """Epochs count from 0: the first 13 keep the rate, and each later one takes 0.9 of the last."""
    return _PAPER_DECAY ** max(0, epoch + 1 - _PAPER_FLAT_EPOCHS)


def warmup_linear_factor(step: int, steps: int, warmup: float) -> float:
    rising = max(1, round(warmup * steps))
    return max(0.0, min((step + 1) / rising, (steps - step) / max(1, steps - rising)))


class Muon(torch.optim.AdamW):
    """Muon (Jordan et al. 2024) for convolutions, and AdamW, whose arguments it takes, for everything else.

    A convolution follows its momentum, made equally long in all directions. `torch.optim.Muon` takes matrices
    only, and iterates in bfloat16, which most CPUs emulate slowly.
    """

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        grads = {}
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None and _suits(weight):
                    self._move(weight, weight.grad, group["lr"], group["weight_decay"])
                    # AdamW passes over a weight without a gradient.
                    grads[weight], weight.grad = weight.grad, None
        super().step()
        for weight, grad in grads.items():
            weight.grad = grad
        return loss

    def _move(self, weight: Tensor, grad: Tensor, lr: float, decay: float) -> None:
        state = self.state[weight]
        if not state:
            # AdamW expects a step count in every state that it loads.
            state.update(step=torch.tensor(0.0), momentum=torch.zeros_like(weight))
        # Nesterov's momentum, with the axes in channels-last order, which needs no copy.
        ahead = grad.lerp(state["momentum"].lerp_(grad, 1 - _MOMENTUM), _MOMENTUM).movedim(1, -1)
        update = orthogonalised(ahead.flatten(1).float())
        length = lr * _UPDATE_SIZE * max(update.shape) ** 0.5
        weight.mul_(1 - lr * decay).sub_(update.reshape(ahead.shape).movedim(-1, 1), alpha=length)


def orthogonalised(matrix: Tensor) -> Tensor:
    """`matrix` with its singular values near 1. The iteration runs on the Gram matrix, which is smaller."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix = matrix / matrix.norm().clamp(min=1e-20)
    gram, product = matrix @ matrix.T, None
    a, b, c = _POLYNOMIAL
    for remaining in reversed(range(_ITERATIONS)):
        factor = torch.addmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal().add_(a)
        product = factor if product is None else factor @ product
        if remaining:
            gram = factor @ gram @ factor
    assert product is not None
    return product @ matrix


def _suits(weight: Tensor) -> bool:
    """Not the first convolution nor a depthwise one, whose filters are too short to be orthogonal."""
    return weight.ndim == 4 and weight.shape[1] > 3 and len(weight) <= _MOST_FILTERS
