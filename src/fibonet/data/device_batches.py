"""Training batches that are cut and augmented on the training device."""

import logging

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import Dataset

from fibonet.data.batches import Batch, BatchOrder, ScanBatches, packed
from fibonet.data.device_augmentation import DeviceAugmentation, sent

log = logging.getLogger(__name__)

# The rest is left for the network.
_SHARE_OF_FREE_MEMORY = 0.25
_ROOM_WITHOUT_CUDA = 2**30
_ROWS_A_COPY = 256


def room_on(device: torch.device) -> float:
    """The bytes that the scans may take."""
    if device.type != "cuda":
        return _ROOM_WITHOUT_CUDA
    # What torch has kept from an earlier run in this process would count as taken.
    torch.cuda.empty_cache()
    return _SHARE_OF_FREE_MEMORY * torch.cuda.mem_get_info(device)[0]


class DeviceBatches(Dataset[Batch]):
    """The batches of `source`, for orders among `rows`, which are held on the device if they fit.

    Otherwise each batch is sent there. That gives the same batches, so free memory never changes a result.
    """

    def __init__(
        self,
        source: ScanBatches,
        rows: NDArray[np.intp],
        device: torch.device,
        augmentation: DeviceAugmentation | None,
    ) -> None:
        self.source, self.rows, self.device, self.augmentation = source, np.sort(rows), device, augmentation
        self.held = self._hold()

    def __getitem__(self, order: BatchOrder) -> Batch:
        if self.held:
            places = sent(self.rows.searchsorted(order.rows), self.device)
            parts = {name: values.index_select(0, places) for name, values in self.held.items()}
        else:
            parts = {name: sent(values, self.device) for name, values in self.source.cut(order.rows).items()}
        if self.augmentation:
            parts["images"], masks = self.augmentation(parts["images"], parts.get("masks"), order.seed)
            if masks is not None:
                parts["masks"] = masks
        return packed(parts)

    def __len__(self) -> int:
        return len(self.source)

    def _hold(self) -> dict[str, Tensor]:
        count = len(self.rows)
        first = {name: torch.from_numpy(values) for name, values in self.source.cut(self.rows[:1]).items()}
        needed = count * sum(values.nbytes for values in first.values())
        if needed > room_on(self.device):
            log.info("The training scans take %.1f GB, too much to hold on %s.", needed / 1e9, self.device)
            return {}
        held = {name: one.new_empty(count, *one.shape[1:], device=self.device) for name, one in first.items()}
        # In pieces, so that the host never has a second copy of them all.
        for start in range(0, count, _ROWS_A_COPY):
            piece = slice(start, start + _ROWS_A_COPY)
            for name, values in self.source.cut(self.rows[piece]).items():
                held[name][piece] = torch.from_numpy(values)
        return held
