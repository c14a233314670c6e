"""The one metric behind every logged loss and score."""

import torch
from torch import Tensor
from torchmetrics import Metric


class WeightedMean(Metric):
    """A mean over batches and devices, whose update never waits for a GPU.

    torchmetrics' accuracy waits to leave out a class. Its mean waits to look for NaN or, if told not to look,
    ignores the weights.
    """

    full_state_update = False
    total: Tensor
    weight: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name in ("total", "weight"):
            self.add_state(name, torch.tensor(0.0), dist_reduce_fx="sum")

    def update(self, values: Tensor, weights: Tensor) -> None:
        """One value may stand for all of `weights`."""
        self.total += (values * weights).sum()
        self.weight += weights.sum()

    def compute(self) -> Tensor:
        return self.total / self.weight
