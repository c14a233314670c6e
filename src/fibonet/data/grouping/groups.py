"""Groups of related scans, which a leak-aware split keeps together. Labels and file names play no part.

docs/splits.md gives the rule in words. Its constants were set on the Cheng set's known patients.
"""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet
from scipy.ndimage import gaussian_filter

from fibonet.data.grouping.copies import Copies, distinct_images, find_copies
from fibonet.data.grouping.similarity import (
    Indices,
    Vectors,
    highest,
    joined_by,
    normalised,
    numbered,
    product_blocks,
    unit_vectors,
)
from fibonet.data.preprocessing import Pixels
from fibonet.storage import cache_folder, replacing

_CANDIDATES = 6
# The neighbours from the one rank to the other show how alike strangers of the same view are.
_STRANGERS_FROM, _STRANGERS_TO = 10, 40
_LEAST_STRENGTH = 0.10
_STRENGTH_PER_LOG_PAIR = 0.04
_PIXEL_HANDICAP = 0.5
_BRIGHTNESS_WEIGHT = 0.8
_ROWS_DESCRIBED_TOGETHER = 1024
# Stored with every run. Whatever changes a group needs a new version.
VERSION = 2


def find_groups(thumbnails: Pixels, patients: Sequence[str], copies: Copies | None = None) -> Indices:
    """A group number for each scan: patients joined with copies, and slice chains where `patients` is ''."""
    copies = copies or find_copies(thumbnails)
    unknown = np.array([not patient for patient in patients])
    groups = copies.sets
    if unknown.any():
        # In order of content, or the file names would choose which copy stands for its set.
        order = np.argsort(distinct_images(thumbnails)[1], kind="stable")
        in_order = Copies(copies.sets[order], copies.upright_sets[order])
        groups = _find_chains(thumbnails[order], in_order, unknown[order])[np.argsort(order)]

    return numbered(joined_by(groups, np.flatnonzero(~unknown), list(filter(None, patients))))


def cached_groups(thumbnails: Pixels, patients: Sequence[str]) -> Indices:
    """`find_groups`, whose time grows with the square of the number of scans, done once for a set."""
    key = hashlib.sha256(np.ascontiguousarray(thumbnails).data)
    key.update(numbered(["", *patients]).tobytes())
    file = cache_folder("groups") / f"{key.hexdigest()[:32]}-v{VERSION}.bin"
    if file.is_file():
        stored = file.read_bytes()
        if hashlib.sha256(stored[32:]).digest() == stored[:32]:
            return np.frombuffer(stored[32:], "<i4").astype(np.intp)
    groups = find_groups(thumbnails, patients)
    content = groups.astype("<i4").tobytes()
    with replacing(file) as draft:
        draft.write_bytes(hashlib.sha256(content).digest() + content)
    return groups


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


def _find_chains(thumbnails: Pixels, copies: Copies, linkable: NDArray[np.bool_]) -> Indices:
    """`copies.sets`, merged into chains. A link needs a `linkable` image at one end at least."""
    _, stand_ins = np.unique(copies.upright_sets, return_index=True)
    sets = copies.sets[stand_ins]
    chains = DisjointSet(sets.tolist())
    if len(chains) > 3:
        images = thumbnails[stand_ins]
        by_detail = _links(_whitened(_described(images)), sets)
        # Whitening hides the likeness within a set of few, long series. Plain pixels keep it.
        by_pixels = _links(unit_vectors(_halved(images.astype(np.float32))), sets, _PIXEL_HANDICAP)
        first, second = np.hstack([by_detail[0], by_pixels[0]])
        strengths = np.append(by_detail[1], by_pixels[1])
        open_sets = np.bincount(copies.sets, weights=linkable) > 0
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
    return np.array([chains[number] for number in copies.sets.tolist()])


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


def _links(vectors: Vectors, sets: Indices, handicap: float = 0) -> tuple[Indices, Vectors]:
    """Pairs of `sets`, and how far each pair stands out: 0 is as alike as strangers, and 1 identical."""
    count = min(_STRANGERS_TO, len(np.unique(sets)) - 2)
    nearest = np.empty((len(vectors), count), np.intp)
    likeness = np.empty(nearest.shape, np.float32)
    for rows, products in product_blocks(vectors, vectors):
        products[sets[rows, None] == sets] = -np.inf
        nearest[rows] = highest(products, count)
        likeness[rows] = np.take_along_axis(products, nearest[rows], axis=1)

    strangers = likeness[:, min(_STRANGERS_FROM, count // 2) :].mean(axis=1)
    candidates = nearest[:, :_CANDIDATES]
    usual = (strangers[:, None] + strangers[candidates]) / 2
    strengths = (likeness[:, :_CANDIDATES] - usual) / (1 - usual).clip(min=1e-6) - handicap
    return np.stack([np.repeat(sets, candidates.shape[1]), sets[candidates].ravel()]), strengths.ravel()
