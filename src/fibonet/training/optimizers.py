"""Muon (Jordan et al. 2024) for convolutions, in one optimiser with AdamW for everything else.

`torch.optim.Muon` takes matrices only, and iterates in bfloat16, which most CPUs emulate slowly.
"""

from collections.abc import Callable
from typing import Any, Literal

import torch
from torch import Tensor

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


def paper_factor(epoch: int) -> float:
    """Epochs count from 0: the first 13 keep the rate, and each later one takes 0.9 of the last."""
    return _PAPER_DECAY ** max(0, epoch + 1 - _PAPER_FLAT_EPOCHS)


def warmup_linear_factor(step: int, steps: int, warmup: float) -> float:
    rising = max(1, round(warmup * steps))
    return max(0.0, min((step + 1) / rising, (steps - step) / max(1, steps - rising)))


class Muon(torch.optim.AdamW):
    """Takes AdamW's arguments. A convolution follows its momentum, made equally long in all directions."""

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
