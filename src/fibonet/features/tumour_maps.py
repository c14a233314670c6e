"""A locator's maps of where the tumour is, as vectors, so that the cache of features keeps them."""

import math
from dataclasses import dataclass
from typing import cast

import torch
import torch.nn.functional as F

from fibonet.data.grouping.similarity import Vectors
from fibonet.data.outlines import TumourMap
from fibonet.data.preprocessing import Pixels
from fibonet.features.embedding import NetworkExtractor
from fibonet.models.locator import LocatingNet

# A locator has one logit for each 4 × 4 pixels, so the smaller map loses nothing.
_SHRINKING = 4


@dataclass
class MapExtractor(NetworkExtractor):
    """For a network that has a locator."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.key += "-maps"

    def embed(self, images: Pixels) -> Vectors:
        with torch.inference_mode(), torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
            _, logits = cast(LocatingNet, self.network).locate(self._as_input(images))
        # The sequences of a scan share one map.
        maps = logits[:: self._passes, None].sigmoid()
        return F.avg_pool2d(maps, _SHRINKING, ceil_mode=True).flatten(1).cpu().numpy()


def as_map(vector: Vectors) -> TumourMap:
    return vector.reshape(math.isqrt(len(vector)), -1)
