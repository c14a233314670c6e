"""The building blocks of Fibonacci-Net."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.fx import Proxy

from fibonet.models.fused import can_fuse, is_untouched, relu_norm_pool


class Avg2MaxPool(nn.Module):
    """Average pooling minus twice max pooling, both 3 × 3 with stride 2. Halves a side, rounding up."""

    def forward(self, maps: Tensor) -> Tensor:
        average = F.avg_pool2d(maps, 3, stride=2, padding=1, count_include_pad=False)
        return average.sub(F.max_pool2d(maps, 3, stride=2, padding=1), alpha=2)


class ConvUnit(nn.Sequential):
    """Convolution with bias and same padding, ReLU, batch norm and, when `pooled`, 2 × 2 max pooling."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int = 3,
        stride: int = 1,
        groups: int = 1,
        pooled: bool = False,
    ) -> None:
        super().__init__(
            nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, groups=groups),
            nn.ReLU(inplace=True),
            nn.BatchNorm2d(outputs),
        )
        if pooled:
            # Rounding up, as Avg-2Max does, lets the branches join at any image size.
            self.append(nn.MaxPool2d(2, ceil_mode=True))

    def forward(self, maps: Tensor) -> Tensor:
        convolution, *layers = self
        if isinstance(maps, Proxy):
            # torch.fx records no branch on a shape, so it gets the plain layers.
            maps = convolution(maps.expand(-1, convolution.in_channels, -1, -1))
        else:
            maps = _convolve_grey(convolution, maps) if maps.shape[1] == 1 else convolution(maps)
            if can_fuse(maps, layers):
                return relu_norm_pool(maps, layers[1], pooled=len(layers) > 2)
        for layer in layers:
            maps = layer(maps)
        return maps


def _convolve_grey(convolution: Any, grey: Tensor) -> Tensor:
    """As on the image repeated in every input channel, for a third of the work."""
    if convolution.in_channels == 1 or not is_untouched(convolution, nn.Conv2d):
        return convolution(grey.expand(-1, convolution.in_channels, -1, -1))
    weight = convolution.weight.sum(dim=1, keepdim=True)
    if convolution.weight.is_contiguous(memory_format=torch.channels_last):
        # One channel fits both layouts, and the output follows the strides.
        weight = weight.to(memory_format=torch.channels_last)
    return F.conv2d(grey, weight, convolution.bias, convolution.stride, convolution.padding)


def separable_block(inputs: int, outputs: int, light: bool, pooled: bool = False) -> nn.Sequential:
    """A DWSC block: a unit and a depthwise unit or, when light, depthwise then a 1 × 1 unit."""
    if light:
        depthwise = nn.Conv2d(inputs, inputs, 3, padding=1, groups=inputs)
        return nn.Sequential(depthwise, ConvUnit(inputs, outputs, kernel=1, pooled=pooled))
    return nn.Sequential(ConvUnit(inputs, outputs), ConvUnit(outputs, outputs, groups=outputs, pooled=pooled))
