"""Batches cut straight from the cache.

Order and augmentation follow from the seed and the epoch alone, so neither the number of workers nor an
interruption changes them.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import Dataset, DistributedSampler

from fibonet.data.augmentation import Augmentation, with_varied_sequences
from fibonet.data.cohort import CachedScans
from fibonet.data.tumour_masks import FramedMasks

# The target of a slice that teaches only the locator.
NO_CLASS = -1


class BatchOrder(NamedTuple):
    rows: NDArray[np.intp]
    seed: int = 0


class TeacherOutputs(NamedTuple):
    """A teacher's features, and any probabilities, for each of `rows`, which ascend."""

    rows: NDArray[np.intp]
    features: NDArray[np.float32]
    answers: NDArray[np.float32] | None


# 8-bit images, (N, H, W) or (N, H, W, C), and class numbers; and then any further targets by name.
Batch = tuple[Any, ...]


def packed(parts: dict[str, torch.Tensor]) -> Batch:
    further = dict(parts)
    batch = further.pop("images"), further.pop("targets")
    return (*batch, further) if further else batch


@dataclass
class ScanBatches(Dataset[Batch]):
    """Indexed by a `BatchOrder`.

    Attributes:
        count: The scans of an epoch, at which Lightning's search for a batch size stops.
        teacher: Adds the targets `teacher_features` and, if it has them, `teacher_answers`.
        masks: Adds the targets `masks`, from 0 to 255, and `has_mask`.
    """

    scans: CachedScans
    targets: NDArray[np.int64]
    count: int
    augmentation: Augmentation | None = None
    teacher: TeacherOutputs | None = None
    masks: FramedMasks | None = None

    def __getitem__(self, order: BatchOrder) -> Batch:
        parts = self.cut(order.rows)
        if self.augmentation:
            images = parts["images"]
            if self.masks:
                images, parts["masks"] = self.augmentation.with_masks(images, parts["masks"], order.seed)
            else:
                images = self.augmentation(images, order.seed)
            parts["images"] = with_varied_sequences(images, order.seed) if images.ndim == 4 else images
        return packed({name: torch.from_numpy(values) for name, values in parts.items()})

    def cut(self, rows: NDArray[np.intp]) -> dict[str, NDArray[Any]]:
        """The `images`, `targets` and further targets of `rows`, before augmentation."""
        parts: dict[str, NDArray[Any]] = {"images": self.scans.images(rows), "targets": self.targets[rows]}
        if self.masks:
            parts["masks"], parts["has_mask"] = self.masks.batch(rows.tolist())
        if self.teacher:
            places = self.teacher.rows.searchsorted(rows)
            parts["teacher_features"] = self.teacher.features[places]
            if self.teacher.answers is not None:
                parts["teacher_answers"] = self.teacher.answers[places]
        return parts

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
    """With many devices, each takes its share of every batch, so their number leaves the recipe alone.

    Attributes:
        others: Each epoch adds a new draw from these, of at most as many as there are `rows`.
    """

    seed: int
    current_epoch: Callable[[], int]
    rank: int = 0
    devices: int = 1
    others: Sequence[int] = ()

    def __iter__(self) -> Iterator[BatchOrder]:
        generator = np.random.default_rng([self.seed, self.current_epoch()])
        drawn = generator.permutation(np.array(self.others, np.intp))[: len(self.rows)]
        for rows in np.split(generator.permutation(np.concatenate([self.rows, drawn])), self._cuts()):
            yield BatchOrder(rows[self.rank :: self.devices], int(generator.integers(2**31)) + self.rank)

    def __len__(self) -> int:
        return len(self._cuts()) + 1

    def _cuts(self) -> range:
        # The last images join the batch before them, as batch norm needs two on each device.
        count = len(self.rows) + len(self.others[: len(self.rows)])
        return range(self.batch_size, count - 2 * self.devices + 1, self.batch_size)
