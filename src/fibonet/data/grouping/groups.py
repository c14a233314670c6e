"""Groups of related scans, which a leak-aware split keeps together.

docs/splits.md gives the rule in words. Its constants were set on the Cheng set's known patients.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet
from scipy.ndimage import gaussian_filter

from fibonet.data.grouping.copies import Copies
from fibonet.data.grouping.neighbours import nearest
from fibonet.data.grouping.previews import Previews
from fibonet.data.grouping.similarity import (
    Indices,
    Vectors,
    joined_by,
    normalised,
    numbered,
    unit_vectors,
)
from fibonet.data.preprocessing import Pixels

_CANDIDATES = 6
# The neighbours from the one rank to the other show how alike strangers of the same view are.
_STRANGERS_FROM, _STRANGERS_TO = 10, 40
_LEAST_STRENGTH = 0.10
_STRENGTH_PER_LOG_PAIR = 0.04
_PIXEL_HANDICAP = 0.5
_BRIGHTNESS_WEIGHT = 0.8
_ROWS_DESCRIBED_TOGETHER = 1024


def find_groups(previews: Previews, patients: Sequence[str], copies: Copies) -> Indices:
    """A group number for each scan: patients joined with copies, and slice chains where `patients` is ''."""
    unknown = np.array([not patient for patient in patients])

    def chains() -> Indices:
        # In order of content, or the file names would choose which copy stands for its set.
        order = np.argsort(previews.distinct[1], kind="stable")
        in_order = Copies(*(sets[order] for sets in copies))
        found = _find_chains(previews.unframed[order], in_order, unknown[order], previews.by_earlier_rule)
        return found[np.argsort(order)]

    groups = (
        previews.cached("chains", [copies.sets, unknown], "<i4", chains) if unknown.any() else copies.sets
    )
    return numbered(joined_by(groups, np.flatnonzero(~unknown), list(filter(None, patients))))


def varied(groups: Sequence[Hashable], count: int) -> list[int]:
    """`count` rows that take the groups in turn, spread evenly where not all of a turn fit."""
    turns: dict[int, list[int]] = defaultdict(list)
    taken: Counter[Hashable] = Counter()
    for row, group in enumerate(groups):
        turns[taken[group]].append(row)
        taken[group] += 1
    rows: list[int] = []
    for turn in turns.values():
        wanted = min(len(turn), count - len(rows))
        rows += [turn[place * len(turn) // wanted] for place in range(wanted)]
    return rows


def _find_chains(thumbnails: Pixels, copies: Copies, linkable: NDArray[np.bool_], all_pairs: bool) -> Indices:
    """`copies.sets`, merged into chains. A link needs a `linkable` image at one end at least."""
    _, stand_ins = np.unique(copies.upright_sets, return_index=True)
    # A chain's length counts its altered copies, as each offers chance likenesses of its own.
    chains = DisjointSet(copies.plain_sets.tolist())
    _, firsts, places = np.unique(copies.sets, return_index=True, return_inverse=True)
    leaders = copies.plain_sets[firsts][places]
    for one, other in zip(copies.plain_sets.tolist(), leaders.tolist(), strict=True):
        chains.merge(one, other)
    sets = leaders[stand_ins]
    if chains.n_subsets > 3:
        images = thumbnails[stand_ins]
        by_detail = _links(_whitened(_described(images)), sets, all_pairs)
        # Whitening hides the likeness within a set of few, long series. Plain pixels keep it.
        by_pixels = _links(unit_vectors(_halved(images.astype(np.float32))), sets, all_pairs, _PIXEL_HANDICAP)
        first, second = np.hstack([by_detail[0], by_pixels[0]])
        strengths = np.append(by_detail[1], by_pixels[1])
        open_sets = np.bincount(leaders, weights=linkable) > 0
        usable = np.flatnonzero((open_sets[first] | open_sets[second]) & (strengths > _LEAST_STRENGTH))
        order = usable[np.argsort(-strengths[usable], kind="stable")]
        for one, other, strength in zip(
            *(x[order].tolist() for x in (first, second, strengths)), strict=True
        ):
            # Two long chains offer many pairs, one of which is alike by chance. Asking more of them
            # is what stops giant groups.
            pairs = chains.subset_size(one) * chains.subset_size(other)
            if strength > _LEAST_STRENGTH + _STRENGTH_PER_LOG_PAIR * math.log(pairs):
                chains.merge(one, other)
    return np.array([chains[number] for number in leaders.tolist()])


def _described(thumbnails: Pixels) -> Vectors:
    """The direction of the edges, which T1 and T2 share, and the log brightness, on a grid half as fine."""
    results = []
    for start in range(0, len(thumbnails), _ROWS_DESCRIBED_TOGETHER):
        images = thumbnails[start : start + _ROWS_DESCRIBED_TOGETHER].astype(np.float32)
        # Root and logarithm bring out the faint background, which is particular to one acquisition.
        down, across = np.gradient(16 * np.sqrt(images), axis=(1, 2))
        energy = across**2 + down**2 + 1.5**2
        # Twice the angle, so that an edge is the same whichever side is brighter.
        doubled = np.stack([(across**2 - down**2) / energy, 2 * across * down / energy], axis=1)
        edges = unit_vectors(_halved(gaussian_filter(doubled, 0.7, axes=(2, 3))))
        results.append(np.hstack([edges, _BRIGHTNESS_WEIGHT * unit_vectors(_halved(np.log(images + 4)))]))
    return np.concatenate(results)


def _halved(maps: Vectors) -> Vectors:
    rows = maps[..., ::2, :] + maps[..., 1::2, :]
    return rows[..., ::2] + rows[..., 1::2]


def _whitened(vectors: Vectors) -> Vectors:
    """Unit rows in which what all heads share counts for little, and what is individual for more."""
    count, width = vectors.shape
    vectors -= vectors.mean(axis=0)
    scatter = (vectors.T @ vectors).astype(np.float64)
    # Full whitening would leave the rows of a small set orthogonal, neighbours too.
    ridge = np.trace(scatter) / width * (1 + 0.25 * width / count) + 1e-9
    inverse_root = np.linalg.inv(np.linalg.cholesky(scatter + ridge * np.eye(width)))
    return normalised(vectors @ inverse_root.T.astype(np.float32))


def _links(vectors: Vectors, sets: Indices, all_pairs: bool, handicap: float = 0) -> tuple[Indices, Vectors]:
    """Pairs of `sets`, and how far each pair stands out: 0 is as alike as strangers, and 1 identical."""
    count = min(_STRANGERS_TO, len(np.unique(sets)) - 2)
    neighbours, likeness = nearest(vectors, sets, count, all_pairs)
    # A row whose clusters hold too few other sets is judged by the furthest neighbour that it has.
    furthest = likeness.min(axis=1, where=np.isfinite(likeness), initial=1, keepdims=True)
    strangers = np.maximum(likeness, furthest)[:, min(_STRANGERS_FROM, count // 2) :].mean(axis=1)
    candidates = neighbours[:, :_CANDIDATES]
    usual = (strangers[:, None] + strangers[candidates]) / 2
    strengths = (likeness[:, :_CANDIDATES] - usual) / (1 - usual).clip(min=1e-6) - handicap
    return np.stack([np.repeat(sets, candidates.shape[1]), sets[candidates].ravel()]), strengths.ravel()
