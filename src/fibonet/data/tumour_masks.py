"""The tumour masks of a cohort's scans: as they are stored, and as a locator learns from them."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fibonet.data.cohort import Cohort
from fibonet.data.manifests.masks import Mask, have_same_proportions, read_mask
from fibonet.data.outlines import framed
from fibonet.data.preprocessing import Box, Pixels
from fibonet.errors import some
from fibonet.readers.base import UnreadableImage
from fibonet.readers.pictures import upright_shape
from fibonet.readers.reading import map_ahead, read_slice, usable_cores

_MASKS_A_TASK = 16


class TrueMask(NamedTuple):
    """`mask` lies over the whole scan, of which the model sees the `box`."""

    mask: Mask
    box: Box


def read_masks(cohort: Cohort, rows: Iterable[int]) -> Iterator[tuple[int, TrueMask | None]]:
    """For those of `rows` that have a mask. None is for one that is unreadable, or does not fit its scan."""
    folder, scans, preprocessing = cohort.manifest.folder, cohort.manifest.scans, cohort.preprocessing

    def read(row: int) -> TrueMask | None:
        scan = folder / scans[row].path
        try:
            mask = read_mask(folder / scans[row].mask, scan, preprocessing.version)
            content = read_slice(scan, preprocessing.version)
            if not have_same_proportions(mask.shape, upright_shape(content)):
                return None
            return TrueMask(mask, preprocessing.box(content))
        except UnreadableImage:
            return None

    tasks = batched((row for row in rows if scans[row].mask), _MASKS_A_TASK, strict=False)
    for results in map_ahead(lambda task: [(row, read(row)) for row in task], tasks, min(usable_cores(), 16)):
        yield from results


def _unusable_notes(cohort: Cohort, rows: Sequence[int]) -> list[str]:
    names = sorted(cohort.manifest.scans[row].mask for row in rows)
    note = f"Passed over {len(names)} mask(s) that are unreadable or do not fit their scan: {some(names, 3)}."
    return [note] if names else []


class FramedMasks:
    """Masks over a model's square input, by row, at a bit a pixel. A row may have none."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.notes: list[str] = []
        self._bits: dict[int, NDArray[np.uint8]] = {}

    @classmethod
    def of(cls, cohort: Cohort, rows: Sequence[int], healthy: Collection[str] = ()) -> FramedMasks:
        """A scan of a `healthy` class that brings no mask gets an empty one."""
        masks, unusable = cls(cohort.preprocessing.size), []
        masks.add_empty(row for row in rows if cohort.manifest.scans[row].label in healthy)
        for row, true in read_masks(cohort, rows):
            if true:
                masks[row] = framed(*true, masks.size)
            else:
                unusable.append(row)
        masks.notes = _unusable_notes(cohort, unusable)
        return masks

    def add_empty(self, rows: Iterable[int]) -> None:
        self._bits |= dict.fromkeys(rows, np.packbits(np.zeros(self.size**2, bool)))

    def __contains__(self, row: int) -> bool:
        return row in self._bits

    def __setitem__(self, row: int, mask: Mask) -> None:
        self._bits[row] = np.packbits(mask)

    def count_tumours(self, rows: Iterable[int]) -> int:
        return sum(row in self and bool(self._bits[row].any()) for row in rows)

    def batch(self, rows: Sequence[int]) -> tuple[Pixels, NDArray[np.bool_]]:
        """Masks of 0 and 255, and which of the rows have one."""
        masks = np.zeros((len(rows), self.size**2), np.uint8)
        for mask, row in zip(masks, rows, strict=True):
            if row in self:
                mask[:] = np.unpackbits(self._bits[row], count=mask.size) * np.uint8(255)
        return masks.reshape(-1, self.size, self.size), np.array([row in self for row in rows])
