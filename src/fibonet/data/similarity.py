"""Correlation between thumbnails, in blocks, so that no n × n matrix is ever held."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

COPY_CORRELATION = 0.99
_BLOCK_CELLS = 2**24

Vectors = NDArray[np.float32]


def unit_vectors(thumbnails: NDArray[np.generic]) -> Vectors:
    """Rows whose dot products are correlations. A blank image correlates with nothing."""
    vectors = thumbnails.reshape(len(thumbnails), -1).astype(np.float32)
    vectors -= vectors.mean(axis=1, keepdims=True)
    vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None].clip(min=1e-6)
    return vectors


def product_blocks(queries: Vectors, others: Vectors) -> Iterator[tuple[NDArray[np.intp], Vectors]]:
    """Yield row numbers of `queries`, and those rows' dot products with all of `others`."""
    step = max(1, _BLOCK_CELLS // len(others))
    for start in range(0, len(queries), step):
        products = queries[start : start + step] @ others.T
        yield np.arange(start, start + len(products)), products
