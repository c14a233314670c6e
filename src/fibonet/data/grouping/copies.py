"""Copies of an image: resized, re-encoded, flipped or turned by quarter turns."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.fft import dctn

from fibonet.data.grouping.similarity import Indices, Vectors, joined, product_blocks, unit_vectors
from fibonet.data.preprocessing import Pixels

COPY_CORRELATION = 0.99
_FREQUENCIES = 16
_ROUNDING = 1e-4
_ROWS_CHECKED_TOGETHER = 64
_ROWS_TRANSFORMED_TOGETHER = 2048


@dataclass(frozen=True)
class Copies:
    """For each image, the number of its set of copies: in any orientation, and lying the same way."""

    sets: Indices
    upright_sets: Indices


def orientations(thumbnails: Pixels) -> Iterator[Pixels]:
    """The four quarter turns, starting with none, then the same of the mirror image."""
    for side in (thumbnails, thumbnails[:, :, ::-1]):
        for turns in range(4):
            yield np.rot90(side, turns, axes=(1, 2))


def find_copies(thumbnails: Pixels) -> Copies:
    distinct, places = distinct_images(thumbnails)
    sets = upright_sets = np.arange(len(distinct))
    for first, second, upright in copy_pairs(distinct):
        sets = joined(sets, first, second)
        upright_sets = joined(upright_sets, first[upright], second[upright])
    return Copies(sets[places], upright_sets[places])


def distinct_images(thumbnails: Pixels) -> tuple[Pixels, Indices]:
    """The different thumbnails, ordered by content, and each row's place among them."""
    rows = np.ascontiguousarray(thumbnails).reshape(len(thumbnails), -1)
    _, firsts, places = np.unique(rows.view(f"V{rows.shape[1]}").ravel(), True, True)
    return thumbnails[firsts], places


def copy_pairs(
    ours: Pixels, theirs: Pixels | None = None
) -> Iterator[tuple[Indices, Indices, NDArray[np.bool_]]]:
    """Batches of (our row, their row, whether they lie the same way). Without `theirs`, ours among ours."""
    spectra = _spectra(ours)
    others = ours if theirs is None else theirs
    for rows, bounds in product_blocks(spectra, spectra if theirs is None else _spectra(theirs)):
        for start in range(0, len(rows), _ROWS_CHECKED_TOGETHER):
            some = slice(start, start + _ROWS_CHECKED_TOGETHER)
            possible = bounds[some] > COPY_CORRELATION - _ROUNDING
            if theirs is None:
                possible &= rows[some, None] < np.arange(len(ours))
            first, second = rows[some][possible.any(axis=1)], np.flatnonzero(possible.any(axis=0))
            if len(first):
                alike = oriented_correlations(ours[first], others[second]) > COPY_CORRELATION
                here, there = np.nonzero(alike.any(axis=0))
                yield first[here], second[there], alike[0, here, there]


def oriented_correlations(ours: Pixels, theirs: Pixels) -> Vectors:
    """Axes: the orientation of ours, our row, their row."""
    turned = unit_vectors(np.concatenate(list(orientations(ours))))
    return (turned @ unit_vectors(theirs).T).reshape(8, len(ours), len(theirs))


def _spectra(thumbnails: Pixels) -> Vectors:
    """Short rows whose dot product is at least the images' correlation in every orientation.

    A flip changes only the signs of cosine coefficients, and a transposition swaps (i, j) with (j, i).
    So one cheap pass rules out nearly all pairs, where eight full ones would be needed.
    """
    upper = np.triu(np.ones((_FREQUENCIES, _FREQUENCIES), bool))
    results = []
    for start in range(0, len(thumbnails), _ROWS_TRANSFORMED_TOGETHER):
        images = thumbnails[start : start + _ROWS_TRANSFORMED_TOGETHER]
        sizes = np.abs(dctn(unit_vectors(images).reshape(images.shape), axes=(1, 2), norm="ortho"))
        low = sizes[:, :_FREQUENCIES, :_FREQUENCIES]
        ordered = np.where(upper, np.maximum(low, low.mT), np.minimum(low, low.mT)).reshape(len(images), -1)
        low[:] = 0
        results.append(np.column_stack([ordered, np.linalg.norm(sizes, axis=(1, 2))]))
    return np.concatenate(results)
