"""Fibonacci-Net from plain torch layers, as a reader of the paper would write it."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def unit(inputs: int, outputs: int, groups: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, 3, padding=1, groups=groups)
    return nn.Sequential(convolution, nn.ReLU(), nn.BatchNorm2d(outputs))


def avg_2max(maps: Tensor) -> Tensor:
    return F.avg_pool2d(maps, 3, 2, 1, count_include_pad=False) - 2 * F.max_pool2d(maps, 3, 2, 1)


class PlainNetwork(nn.Module):
    """The paper's network or, when `strided`, the default one with its grey 5 × 5 first block."""

    def __init__(self, classes: int, strided: bool = False) -> None:
        super().__init__()
        widths = [(3, 21), (21, 34), (34, 55), (55 + 34, 89), (89 + 24, 144)]
        self.skip = unit(55, 24)
        self.pooled = nn.ModuleList(nn.Sequential(unit(*pair), nn.MaxPool2d(2)) for pair in widths)
        self.last = nn.Sequential(unit(144, 233), unit(233, 233, 233), unit(233, 377), unit(377, 377, 377))
        self.head = nn.Linear(377, classes)
        if strided:
            self.pooled[0] = nn.Sequential(nn.Conv2d(1, 21, 5, 2, 2), nn.ReLU(), nn.BatchNorm2d(21))

    def forward(self, images: Tensor) -> Tensor:
        second = self.pooled[1](self.pooled[0](images))
        third = self.pooled[2](second)
        fourth = self.pooled[3](torch.cat([third, avg_2max(second)], 1))
        fifth = self.pooled[4](torch.cat([fourth, avg_2max(self.skip(third))], 1))
        return self.head(self.last(fifth).mean((2, 3)))
