"""BrainMRNet (Toğaçar et al. 2020), with the attention module CBAM (Woo et al. 2018, arXiv:1807.06521)."""

from dataclasses import dataclass
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fibonet.models.architecture import Architecture

_WIDTHS = (32, 64, 128)
_HIDDEN = 256
_DROPOUT = 0.3
_SQUEEZE = 8


@dataclass
class BrainMRNet(Architecture):
    """Three stages, the last two with CBAM and a residual block, whose maps all reach the head."""

    def build(self, num_classes: int) -> HypercolumnNet:
        return HypercolumnNet(num_classes)


class HypercolumnNet(nn.Module):
    def __init__(self, num_classes: int) -> None:
        super().__init__()
        first, second, third = _WIDTHS
        self.stages = nn.ModuleList(
            nn.Sequential(*layers, nn.MaxPool2d(2))
            for layers in (
                (_normed(3, first), nn.ReLU(), _normed(first, first), nn.ReLU()),
                (_normed(first, second), nn.ReLU(), Cbam(second), Residual(second)),
                (_normed(second, third), nn.ReLU(), Cbam(third), Residual(third)),
            )
        )
        self.dense = nn.Sequential(_dense(sum(_WIDTHS)), nn.Dropout(_DROPOUT), _dense(_HIDDEN))
        self.head = nn.Linear(_HIDDEN, num_classes)

    def get_classifier(self) -> nn.Module:
        return self.head

    def forward(self, images: Tensor) -> Tensor:
        first = cast(nn.Conv2d, self.get_submodule("stages.0.0.0"))
        maps, means = images.expand(-1, first.in_channels, -1, -1), []
        for stage in self.stages:
            maps = stage(maps)
            # The paper enlarges the stages' maps to one size, then averages. Enlarging keeps the average.
            means.append(maps.mean(dim=(2, 3)))
        return self.head(self.dense(torch.cat(means, dim=1)))


class Cbam(nn.Module):
    """Weighs the channels, and then the places, each by its mean and its maximum."""

    def __init__(self, width: int) -> None:
        super().__init__()
        narrow = width // _SQUEEZE
        self.channels = nn.Sequential(nn.Linear(width, narrow), nn.ReLU(), nn.Linear(narrow, width))
        self.places = nn.Conv2d(2, 1, 7, padding=3, bias=False)

    def forward(self, maps: Tensor) -> Tensor:
        by_channel = self.channels(torch.stack([maps.mean(dim=(2, 3)), maps.amax(dim=(2, 3))])).sum(dim=0)
        maps = maps * by_channel.sigmoid()[:, :, None, None]
        return maps * self.places(torch.stack([maps.mean(dim=1), maps.amax(dim=1)], dim=1)).sigmoid()


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(_normed(width, width), nn.LeakyReLU(), _normed(width, width))

    def forward(self, maps: Tensor) -> Tensor:
        return F.leaky_relu(maps + self.branch(maps))


def _normed(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs))


def _dense(inputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, _HIDDEN), nn.BatchNorm1d(_HIDDEN), nn.ReLU())
