"""Pairs of images that may be copies, as several of their keypoints match and imply one motion."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from fibonet.data.grouping.keypoints import COUNT, Poses, code_signs, real_ones
from fibonet.data.grouping.motions import Motions
from fibonet.data.grouping.neighbours import clusters
from fibonet.data.grouping.similarity import Indices
from fibonet.readers.reading import map_ahead, usable_cores

_ROUNDS = 3
_TREES_A_ROUND = 2
_KEYPOINTS_A_CLUSTER = 256
_CANDIDATES = 2
# A match is checked against so many of the same two images, which bounds the work for close copies.
_PARTNERS = 3
_MATCHES_TOGETHER = 2**18

Numbers = NDArray[np.int64]


def candidate_pairs(
    keypoints: NDArray[np.void], current_sets: Callable[[], Indices]
) -> Iterator[tuple[int, int]]:
    """Pairs of rows of `keypoints` (images, `COUNT`) in different sets, the lower row first.

    A scan's closest relatives draw all of its matches. So each round looks past those found so far.
    """
    search = _Search(keypoints)
    matches = np.empty(0, np.int64)
    tried: set[tuple[int, int]] = set()
    for seed in range(0, _ROUNDS * _TREES_A_ROUND, _TREES_A_ROUND):
        sets, seeds = current_sets(), range(seed, seed + _TREES_A_ROUND)
        matches = np.concatenate([matches, *map_ahead(partial(search.matches, sets), seeds, usable_cores())])
        matches.sort()
        matches = matches[np.diff(matches, prepend=-1) > 0]
        for one, other in _best_of_each(search.ranked_pairs(matches, sets)).tolist():
            if (one, other) not in tried:
                tried.add((one, other))
                yield one, other


class _Search:
    """A match is one number, so that sorting brings those of two images together."""

    def __init__(self, keypoints: NDArray[np.void]) -> None:
        self.shape = (len(keypoints), len(keypoints), COUNT, COUNT)
        self.real = np.flatnonzero(real_ones(keypoints))
        self.poses = Poses.of(keypoints.ravel())
        self.codes = code_signs(keypoints.ravel()[self.real])

    def matches(self, sets: Indices, seed: int) -> Numbers:
        """Each keypoint with the most alike of another set in its cluster, where that is plausible."""
        owners, partners = sets.astype(np.int32)[self.real // COUNT], self.real.copy()
        for rows in filter(len, clusters(self.codes, _KEYPOINTS_A_CLUSTER, seed)):
            signs, own = self.codes[rows].astype(np.float32), owners[rows]
            likeness = signs @ np.ascontiguousarray(signs.T)
            np.putmask(likeness, own[:, None] == own, -np.inf)
            partners[rows] = self.real[rows[likeness.argmax(axis=1)]]
        found = [np.empty(0, np.int64)]
        for start in range(0, len(partners), _MATCHES_TOGETHER):
            ends = np.sort([rows[start : start + _MATCHES_TOGETHER] for rows in (self.real, partners)], 0)
            ends = ends[:, (sets[ends[0] // COUNT] != sets[ends[1] // COUNT]) & self._motions(ends).plausible]
            found.append(np.ravel_multi_index((*ends // COUNT, *ends % COUNT), self.shape))
        return np.concatenate(found)

    def ranked_pairs(self, matches: Numbers, sets: Indices) -> Indices:
        """Of images in different sets, by how many pairs of their sorted `matches` agree."""
        voted = [np.empty(0, np.int64)]
        for start in range(0, len(matches), _MATCHES_TOGETHER):
            some = matches[start : start + _MATCHES_TOGETHER + _PARTNERS]
            pairs = some // COUNT**2
            for gap in range(1, _PARTNERS + 1):
                rows = np.flatnonzero((pairs[gap:] == pairs[:-gap])[:_MATCHES_TOGETHER])
                first, second = (self._motions(self._ends(some[r])) for r in (rows, rows + gap))
                voted.append(pairs[rows[first.agree_with(second) & first.are_apart_from(second)]])
        numbers, votes = np.unique(np.concatenate(voted), return_counts=True)
        ranked = np.column_stack(np.divmod(numbers[np.argsort(-votes, kind="stable")], len(sets)))
        return ranked[sets[ranked[:, 0]] != sets[ranked[:, 1]]]

    def _ends(self, matches: Numbers) -> Indices:
        places = np.array(np.unravel_index(matches, self.shape))
        return places[:2] * COUNT + places[2:]

    def _motions(self, ends: Indices) -> Motions:
        return Motions.between(*(Poses(*(values[rows] for values in self.poses)) for rows in ends))


def _best_of_each(ranked: Indices) -> Indices:
    """The pairs that are among the first few of one of their images."""
    order = np.argsort(ranked.ravel(), kind="stable")
    images, ranks = ranked.ravel()[order], np.empty_like(order)
    ranks[order] = np.arange(len(order)) - np.searchsorted(images, images)
    return ranked[ranks.reshape(-1, 2).min(axis=1) < _CANDIDATES]
