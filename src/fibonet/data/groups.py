"""Groups of related scans, which a leak-aware split keeps together. Labels and file names play no part."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from fibonet.data.preprocessing import Pixels
from fibonet.data.similarity import COPY_CORRELATION, Vectors, product_blocks, unit_vectors

# Stored with every run. Whatever changes a group needs a new version.
VERSION = 1
# Three or more neighbours chain hundreds of unrelated images together.
_CHAIN_NEIGHBOURS = 2

Indices = NDArray[np.intp]


def find_groups(thumbnails: Pixels, patients: Sequence[str]) -> Indices:
    """A group number for each scan: patients joined with copies, and slice chains where `patients` is ''."""
    vectors = unit_vectors(thumbnails)
    groups = _copies(vectors)
    unknown = np.array([not patient for patient in patients])
    if unknown.any():
        groups = _joined(groups, *_chain_links(vectors, groups, unknown))

    first_scan: dict[str, int] = {}
    known = np.flatnonzero(~unknown)
    firsts = np.array([first_scan.setdefault(patients[row], row) for row in known.tolist()], np.intp)
    return np.unique(_joined(groups, known, firsts), return_inverse=True)[1]


def _copies(vectors: Vectors) -> Indices:
    groups = np.arange(len(vectors))
    for rows, correlations in product_blocks(vectors, vectors):
        near, other = np.nonzero(correlations > COPY_CORRELATION)
        groups = _joined(groups, rows[near], other)
    blank = np.flatnonzero(~vectors.any(axis=1))
    return _joined(groups, blank[1:], blank[:-1])


def _chain_links(vectors: Vectors, copies: Indices, unknown: NDArray[np.bool_]) -> tuple[Indices, Indices]:
    """Pairs of scans that are among each other's nearest, with each set of copies counted once."""
    _, stand_ins, sets = np.unique(copies, return_index=True, return_inverse=True)
    distinct = vectors[stand_ins]
    nearest = np.empty((len(distinct), _CHAIN_NEIGHBOURS), np.intp)
    for rows, correlations in product_blocks(distinct, distinct):
        local = np.arange(len(rows))
        correlations[local, rows] = -np.inf
        for rank in range(_CHAIN_NEIGHBOURS):
            nearest[rows, rank] = correlations.argmax(axis=1)
            correlations[local, nearest[rows, rank]] = -np.inf

    first = np.repeat(np.arange(len(distinct)), _CHAIN_NEIGHBOURS)
    second = nearest.ravel()
    mutual = (nearest[second] == first[:, None]).any(axis=1)
    lacks_patient = np.bincount(sets, weights=unknown) > 0
    linked = mutual & (lacks_patient[first] | lacks_patient[second])
    return stand_ins[first[linked]], stand_ins[second[linked]]


def _joined(groups: Indices, first: Indices, second: Indices) -> Indices:
    """`groups`, after merging the groups of scans `first[i]` and `second[i]` for every i."""
    links = coo_array((np.ones(len(first), bool), (groups[first], groups[second])), (len(groups),) * 2)
    return connected_components(links, directed=False)[1][groups]
