"""The building blocks of Fibonacci-Net."""

import torch.nn.functional as F
from torch import Tensor, nn

from fibonet.models.batch_norm import NarrowBatchNorm


class Avg2MaxPool(nn.Module):
    """Average pooling minus twice max pooling, both 3 × 3 with stride 2. Halves a side, rounding up."""

    def forward(self, maps: Tensor) -> Tensor:
        average = F.avg_pool2d(maps, 3, stride=2, padding=1, count_include_pad=False)
        return average.sub(F.max_pool2d(maps, 3, stride=2, padding=1), alpha=2)


class ConvUnit(nn.Sequential):
    """Convolution with bias and same padding, ReLU, then batch norm."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1, groups: int = 1) -> None:
        super().__init__(
            nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, groups=groups),
            nn.ReLU(inplace=True),
            NarrowBatchNorm(outputs),
        )


def separable_block(inputs: int, outputs: int, light: bool) -> nn.Sequential:
    """A DWSC block: a unit and a depthwise unit or, when light, depthwise then a 1 × 1 unit."""
    if light:
        depthwise = nn.Conv2d(inputs, inputs, 3, padding=1, groups=inputs)
        return nn.Sequential(depthwise, ConvUnit(inputs, outputs, kernel=1))
    return nn.Sequential(ConvUnit(inputs, outputs), ConvUnit(outputs, outputs, groups=outputs))
