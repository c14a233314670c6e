"""The small CNN of Abiwinanda et al. 2019, Brain Tumor Classification Using Convolutional Neural Network."""

from dataclasses import dataclass
from typing import cast

import torch.nn.functional as F
from torch import Tensor, nn
from torch.fx import Proxy

from fibonet.models.architecture import Architecture

_SIZE = 64
_FILTERS = 32
_HIDDEN = 64
# What two unpadded convolutions and two poolings leave of a side.
_GRID = 14


@dataclass
class Abiwinanda(Architecture):
    """Two convolutions of 32 filters and a dense layer of 64. It reduces any image to 64 px."""

    @property
    def default_size(self) -> int:
        return _SIZE

    def build(self, num_classes: int) -> AbiwinandaNet:
        return AbiwinandaNet(num_classes)


class AbiwinandaNet(nn.Module):
    def __init__(self, num_classes: int) -> None:
        super().__init__()
        self.blocks = nn.Sequential(
            *(
                nn.Sequential(nn.Conv2d(inputs, _FILTERS, 3), nn.ReLU(), nn.MaxPool2d(2))
                for inputs in (3, _FILTERS)
            )
        )
        self.dense = nn.Sequential(nn.Flatten(), nn.Linear(_FILTERS * _GRID**2, _HIDDEN), nn.ReLU())
        self.head = nn.Linear(_HIDDEN, num_classes)

    def get_classifier(self) -> nn.Module:
        return self.head

    def forward(self, images: Tensor) -> Tensor:
        if isinstance(images, Proxy) or images.shape[2:] != (_SIZE, _SIZE):
            images = F.interpolate(images, _SIZE, mode="bilinear", antialias=True)
        first = cast(nn.Conv2d, self.get_submodule("blocks.0.0"))
        return self.head(self.dense(self.blocks(images.expand(-1, first.in_channels, -1, -1))))
