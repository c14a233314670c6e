"""Fibonacci-Net (Roy et al. 2025, arXiv:2503.13928). docs/model.md has the layer table."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from fibonet.errors import FibonetError
from fibonet.models.architecture import Architecture
from fibonet.models.layers import Avg2MaxPool, ConvUnit, separable_block

WIDTHS = (21, 34, 55, 89, 144, 233, 377, 610)
_POOLED_BLOCKS = 5


@dataclass
class Fibonacci(Architecture):
    """Fibonacci-Net: a small CNN with Fibonacci widths and two Avg-2Max skip branches.

    Args:
        blocks: 6, 7 or 8. The last two hold the DWSC layers.
        in_channels: 1, or 3 as in the paper, which repeats the grey image. Sequences take its place.
        stem: `pooled` is the paper's first block. `strided` is a 5 × 5 convolution with stride 2,
            which leaves a quarter of the activations.
        skip_2_to_4: Join Avg-2Max of block 2 to the input of block 4.
        skip_3_to_5: Join Avg-2Max of a unit on block 3 to the input of block 5.
        skip_width: Filters of that unit.
        light: DWSC blocks of a depthwise convolution and a 1 × 1 unit.
        dropout: Dropout before the head.
    """

    blocks: Literal[6, 7, 8] = 7
    in_channels: Literal[1, 3] = 1
    stem: Literal["pooled", "strided"] = "strided"
    skip_2_to_4: bool = True
    skip_3_to_5: bool = True
    skip_width: int = 24
    light: bool = False
    dropout: float = 0.0

    def __post_init__(self) -> None:
        if self.blocks not in (6, 7, 8):
            raise FibonetError(f"Fibonacci-Net has 6, 7 or 8 blocks, not {self.blocks}.")
        if self.skip_width < 1:
            raise FibonetError("skip_width must be at least 1. Set skip_3_to_5 false to drop the branch.")
        if not 0 <= self.dropout < 1:
            raise FibonetError("dropout must be at least 0 and below 1.")

    @property
    def heat_layer(self) -> str:
        # It found tumours best on validation scans; docs/gradcam.md has the figures.
        return "blocks.1"

    @property
    def locator_stages(self) -> list[str]:
        return [f"blocks.{block}" for block in (1, 2, 3, self.blocks - 1)]

    def build(self, num_classes: int) -> FibonacciNet:
        return FibonacciNet(num_classes, self)


class FibonacciNet(nn.Module):
    def __init__(self, num_classes: int, options: Fibonacci) -> None:
        super().__init__()
        self.skip_2_to_4: nn.Module | None = None
        self.skip_3_to_5: nn.Module | None = None
        inputs = [options.in_channels, *WIDTHS]
        if options.skip_2_to_4:
            self.skip_2_to_4 = Avg2MaxPool()
            inputs[3] += WIDTHS[1]
        if options.skip_3_to_5:
            self.skip_3_to_5 = nn.Sequential(ConvUnit(WIDTHS[2], options.skip_width), Avg2MaxPool())
            inputs[4] += options.skip_width

        self.blocks = nn.ModuleList(_block(i, inputs[i], options) for i in range(options.blocks))
        self.dropout = nn.Dropout(options.dropout)
        self.head = nn.Linear(WIDTHS[options.blocks - 1], num_classes)

    def get_classifier(self) -> nn.Module:
        return self.head

    def forward_features(self, images: Tensor) -> Tensor:
        second = self.blocks[1](self.blocks[0](images))
        third = self.blocks[2](second)
        maps = self.blocks[3](_join(third, self.skip_2_to_4, second))
        maps = _join(maps, self.skip_3_to_5, third)
        for block in self.blocks[4:]:
            maps = block(maps)
        return maps

    def forward_head(self, maps: Tensor) -> Tensor:
        return self.head(self.dropout(maps.mean(dim=(2, 3))))

    def forward(self, images: Tensor) -> Tensor:
        return self.forward_head(self.forward_features(images))


def _join(main: Tensor, branch: nn.Module | None, earlier: Tensor) -> Tensor:
    return main if branch is None else torch.cat([main, branch(earlier)], dim=1)


def _block(index: int, inputs: int, options: Fibonacci) -> nn.Sequential:
    width = WIDTHS[index]
    if index == 0 and options.stem == "strided":
        return nn.Sequential(ConvUnit(inputs, width, kernel=5, stride=2))
    pooled = index < _POOLED_BLOCKS
    if index < options.blocks - 2:
        return nn.Sequential(ConvUnit(inputs, width, pooled=pooled))
    return separable_block(inputs, width, options.light, pooled)
