"""Batches cut straight from the cache.

Order and augmentation follow from the seed and the epoch alone, so neither the number of workers nor an
interruption changes them.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import Dataset, DistributedSampler

from fibonet.data.augmentation import Augmentation
from fibonet.data.cohort import CachedScans


class BatchOrder(NamedTuple):
    rows: NDArray[np.intp]
    seed: int = 0


class TeacherOutputs(NamedTuple):
    """A teacher's features, and any probabilities, for each of `rows`, which ascend."""

    rows: NDArray[np.intp]
    features: NDArray[np.float32]
    answers: NDArray[np.float32] | None


@dataclass
class ScanBatches(Dataset[tuple[Tensor, ...]]):
    """Indexed by a `BatchOrder`. Gives 8-bit images (N, H, W) and class numbers, then any teacher's outputs.

    Attributes:
        count: The scans of an epoch, at which Lightning's search for a batch size stops.
    """

    scans: CachedScans
    targets: NDArray[np.int64]
    count: int
    augmentation: Augmentation | None = None
    teacher: TeacherOutputs | None = None

    def __getitem__(self, order: BatchOrder) -> tuple[Tensor, ...]:
        images = self.scans.images(order.rows)
        if self.augmentation:
            images = self.augmentation(images, order.seed)
        batch = [images, self.targets[order.rows]]
        if self.teacher:
            places = self.teacher.rows.searchsorted(order.rows)
            batch.append(self.teacher.features[places])
            if self.teacher.answers is not None:
                batch.append(self.teacher.answers[places])
        return tuple(map(torch.from_numpy, batch))

    def __len__(self) -> int:
        return self.count


@dataclass
class _Orders(DistributedSampler[BatchOrder]):
    """Lightning shares any other sampler out among the devices, and repeats scans to even the shares."""

    rows: NDArray[np.intp]
    batch_size: int


@dataclass
class SequentialOrders(_Orders):
    """Each device takes every scan."""

    def __iter__(self) -> Iterator[BatchOrder]:
        return map(BatchOrder, np.split(self.rows, range(self.batch_size, len(self.rows), self.batch_size)))

    def __len__(self) -> int:
        return math.ceil(len(self.rows) / self.batch_size)


@dataclass
class ShuffledOrders(_Orders):
    """With many devices, each takes its share of every batch, so their number leaves the recipe alone."""

    seed: int
    current_epoch: Callable[[], int]
    rank: int = 0
    devices: int = 1

    def __iter__(self) -> Iterator[BatchOrder]:
        generator = np.random.default_rng([self.seed, self.current_epoch()])
        for rows in np.split(generator.permutation(self.rows), self._cuts()):
            yield BatchOrder(rows[self.rank :: self.devices], int(generator.integers(2**31)) + self.rank)

    def __len__(self) -> int:
        return len(self._cuts()) + 1

    def _cuts(self) -> range:
        # The last images join the batch before them, as batch norm needs two on each device.
        return range(self.batch_size, len(self.rows) - 2 * self.devices + 1, self.batch_size)
