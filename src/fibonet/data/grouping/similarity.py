"""Comparing images, in blocks so that no n × n matrix is held, and joining them into sets."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

_BLOCK_CELLS = 2**23

Vectors = NDArray[np.float32]
Indices = NDArray[np.intp]


def unit_vectors(thumbnails: NDArray[np.generic]) -> Vectors:
    """Rows whose dot products are correlations. A blank image correlates with nothing."""
    vectors = thumbnails.reshape(len(thumbnails), math.prod(thumbnails.shape[1:])).astype(np.float32)
    vectors -= vectors.mean(axis=1, keepdims=True)
    return normalised(vectors)


def normalised(vectors: Vectors) -> Vectors:
    """Scales the rows to length 1, in place."""
    vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None].clip(min=1e-6)
    return vectors


def product_blocks(queries: Vectors, others: Vectors) -> Iterator[tuple[Indices, Vectors]]:
    """Yield row numbers of `queries`, and those rows' dot products with all of `others`."""
    step = max(1, _BLOCK_CELLS // len(others))
    for start in range(0, len(queries), step):
        products = queries[start : start + step] @ others.T
        yield np.arange(start, start + len(products)), products


def highest(products: Vectors, count: int) -> Indices:
    """The columns of each row's `count` highest values, highest first."""
    columns = np.argpartition(products, -count, axis=1)[:, -count:]
    order = np.argsort(-np.take_along_axis(products, columns, axis=1), axis=1, kind="stable")
    return np.take_along_axis(columns, order, axis=1)


def joined(sets: Indices, first: Indices, second: Indices) -> Indices:
    """`sets`, numbered below their length, after merging those of rows `first[i]` and `second[i]`."""
    links = coo_array((np.ones(len(first), bool), (sets[first], sets[second])), (len(sets),) * 2)
    return connected_components(links, directed=False)[1][sets]


def joined_by(sets: Indices, rows: Indices, names: ArrayLike) -> Indices:
    """`sets`, after merging those of the `rows` that have the same name."""
    _, firsts, numbers = np.unique(names, return_index=True, return_inverse=True)
    return joined(sets, rows, rows[firsts][numbers])


def numbered(names: ArrayLike) -> Indices:
    """0, 1, 2 and so on for the distinct names, in order of first appearance."""
    _, firsts, numbers = np.unique(names, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[numbers]
