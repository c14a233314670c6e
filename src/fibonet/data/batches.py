"""Batches cut straight from the cache.

Order and augmentation follow from the seed and the epoch alone, so neither the number of workers nor an
interruption changes them.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import Dataset, Sampler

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
    """Indexed by a `BatchOrder`. Gives 8-bit images (N, H, W) and class numbers, then any lesson's part."""

    scans: CachedScans
    targets: NDArray[np.int64]
    augmentation: Augmentation | None = None
    lesson: TeacherOutputs | None = None

    def __getitem__(self, order: BatchOrder) -> tuple[Tensor, ...]:
        images = self.scans.images(order.rows)
        if self.augmentation:
            images = self.augmentation(images, order.seed)
        batch = [images, self.targets[order.rows]]
        if self.lesson:
            places = self.lesson.rows.searchsorted(order.rows)
            batch += [own[places] for own in (self.lesson.features, self.lesson.answers) if own is not None]
        return tuple(map(torch.from_numpy, batch))


@dataclass
class ShuffledOrders(Sampler[BatchOrder]):
    """With many devices, each takes its share of every batch, so their number leaves the recipe alone."""

    rows: NDArray[np.intp]
    batch_size: int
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
