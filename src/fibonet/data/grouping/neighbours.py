"""Finding each row's likes without comparing all rows with all."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from fibonet.data.grouping.similarity import Indices, Vectors, highest, normalised, product_blocks

# Up to so many images are all compared with each other.
_ALL_PAIRS_UP_TO = 8192
_IMAGES_A_CLUSTER = 2048
_CLUSTERINGS = 4
_BRANCHES = 32
_SAMPLED_A_BRANCH = 32
_ROWS_ASSIGNED_TOGETHER = 8192

Rows = NDArray[np.float32] | NDArray[np.int8]


def neighbourhoods(vectors: Vectors, all_pairs: bool = False) -> Iterator[Indices]:
    """Sorted sets of rows to compare within. In a large set, alike rows share one with high probability."""
    if all_pairs or len(vectors) <= _ALL_PAIRS_UP_TO:
        yield np.arange(len(vectors))
        return
    for seed in range(_CLUSTERINGS):
        yield from clusters(vectors, _IMAGES_A_CLUSTER, seed)


def clusters(vectors: Rows, largest: int, seed: int) -> Iterator[Indices]:
    """The leaves of a k-means tree. Each seed draws other borders between them."""
    # RandomState's stream, unlike Generator's, is the same in every NumPy release.
    generator = np.random.RandomState(seed)
    pending = [np.arange(len(vectors))]
    while pending:
        rows = pending.pop()
        if len(rows) <= largest:
            yield rows
            continue
        branches = _branches(vectors, rows, min(_BRANCHES, 2 * len(rows) // largest + 1), generator)
        ends = np.cumsum(np.bincount(branches))[:-1]
        pending += filter(len, np.split(rows[np.argsort(branches, kind="stable")], ends))


def nearest(vectors: Vectors, sets: Indices, count: int, all_pairs: bool) -> tuple[Indices, Vectors]:
    """Each row's `count` nearest in other `sets`, nearest first, and their products; -inf if none is left."""
    found = np.zeros((len(vectors), count), np.intp)
    likeness = np.full(found.shape, -np.inf, np.float32)
    for cluster in neighbourhoods(vectors, all_pairs):
        members = vectors[cluster]
        for places, products in product_blocks(members, members):
            rows = cluster[places]
            products[sets[rows, None] == sets[cluster]] = -np.inf
            columns = highest(products, min(count, len(cluster)))
            new, new_likeness = cluster[columns], np.take_along_axis(products, columns, axis=1)
            known = np.where(np.isfinite(likeness[rows]), found[rows], -1)
            new_likeness[(new[:, :, None] == known[:, None]).any(axis=2)] = -np.inf
            both = np.hstack([likeness[rows], new_likeness])
            best = highest(both, count)
            found[rows] = np.take_along_axis(np.hstack([found[rows], new]), best, axis=1)
            likeness[rows] = np.take_along_axis(both, best, axis=1)
    return found, likeness


def _branches(
    vectors: Rows, rows: Indices, count: int, generator: np.random.RandomState
) -> NDArray[np.uint8]:
    sample = vectors[generator.choice(rows, count * _SAMPLED_A_BRANCH)].astype(np.float32)
    centres = sample[:count]
    for _ in range(2):
        members = np.eye(count, dtype=np.float32)[(sample @ centres.T).argmax(axis=1)]
        # Rounded, so that products with whole numbers are exact, and the same on every machine.
        centres = np.rint(normalised(centres + members.T @ sample) * 1024) / 1024
    blocks = np.split(rows, range(_ROWS_ASSIGNED_TOGETHER, len(rows), _ROWS_ASSIGNED_TOGETHER))
    branches = np.concatenate([(vectors[b].astype(np.float32) @ centres.T).argmax(axis=1) for b in blocks])
    if np.bincount(branches).max() > 0.9 * len(rows):
        # Equal rows would never part.
        branches = generator.randint(count, size=len(rows))
    return branches.astype(np.uint8)
