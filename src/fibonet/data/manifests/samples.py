"""Questions about many files that the pixels of a few can answer."""

import random
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from fibonet.data.grouping.copies import copies_across
from fibonet.data.grouping.previews import Previews
from fibonet.data.manifests.masks import on_black
from fibonet.data.preprocessing import preview
from fibonet.readers.base import UnreadableImage
from fibonet.readers.formats import volume_suffix
from fibonet.readers.pictures import decode_grey
from fibonet.readers.reading import Reader, read_slice, slice_name

_SAMPLE = 24
_MOST_SOURCES = 3000
_MASK_SIZE = 256
_MOST_LABELS = 8
_MOST_GREYS = 0.1
# All that a blank JPEG may hold.
_NOISE = range(32)


def share_copied(folder: Path, paths: Sequence[str], sources: Sequence[str]) -> float:
    """The share of a sample of `paths` that are copies of `sources`. Of very many sources, it may be low."""
    ours, theirs = (
        [found for _, found in Reader([folder / _first_slice(p) for p in some], preview, "Comparing")]
        for some in (_sample(paths, _SAMPLE), _sample(sources, _MOST_SOURCES))
    )
    if not (ours and theirs):
        return 0
    return float(np.mean(copies_across(Previews(ours), Previews(theirs))[0] >= 0))


def look_like_masks(folder: Path, paths: Iterable[str]) -> bool:
    """Whether a sample shows only flat shapes on black, and blanks. The first scan ends the search."""
    has_shape = False
    for path in _sample(paths, _SAMPLE):
        try:
            pixels = on_black(np.asarray(decode_grey(read_slice(folder / path), _MASK_SIZE)))
        except UnreadableImage:
            return False
        levels, bright = np.unique(pixels), pixels[pixels > pixels.max() / 4]
        # The edges of a resized or lossy mask have every level, but its inside has one.
        is_flat = bright.size and np.mean(bright > 0.8 * levels[-1]) >= 0.5
        # So has a scan's white margin, but a head is far wider than an edge.
        greys = np.mean((pixels > levels[-1] / 8) & (pixels <= 0.8 * levels[-1]))
        if len(levels) <= _MOST_LABELS or (is_flat and greys < _MOST_GREYS):
            has_shape |= 0 < bright.size < pixels.size / 2
        elif not np.isin(levels, _NOISE).all():
            return False
    return has_shape


def _sample(paths: Iterable[str], count: int) -> list[str]:
    # At random, as every third file may be one kind of copy. Seeded, so that a reading never changes.
    ordered = sorted(paths)
    return random.Random(0).sample(ordered, min(count, len(ordered)))


def _first_slice(path: str) -> str:
    return slice_name(path, 0) if volume_suffix(path) else path
