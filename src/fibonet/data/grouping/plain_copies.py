"""Plain copies of an image: resized, re-encoded, flipped or turned by quarter turns."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.fft import dctn

from fibonet.data.grouping.neighbours import neighbourhoods
from fibonet.data.grouping.similarity import Indices, Vectors, product_blocks, unit_vectors
from fibonet.data.preprocessing import Pixels

COPY_CORRELATION = 0.99
_FREQUENCIES = 16
_ROUNDING = 1e-4
_ROWS_CHECKED_TOGETHER = 64
_ROWS_TRANSFORMED_TOGETHER = 2048


def orientations(thumbnails: Pixels) -> Iterator[Pixels]:
    """The four quarter turns, starting with none, then the same of the mirror image."""
    for side in (thumbnails, thumbnails[:, :, ::-1]):
        for turns in range(4):
            yield np.rot90(side, turns, axes=(1, 2))


def distinct_images(thumbnails: Pixels) -> tuple[Indices, Indices]:
    """A row of each different thumbnail, ordered by content, and each row's place among those."""
    rows = np.ascontiguousarray(thumbnails).reshape(len(thumbnails), -1)
    _, firsts, places = np.unique(rows.view(f"V{rows.shape[1]}").ravel(), True, True)
    return firsts, places


def plain_pairs(thumbnails: Pixels, all_pairs: bool) -> Iterator[tuple[Indices, Indices, NDArray[np.bool_]]]:
    """Batches of (a row, a later row, whether they lie the same way)."""
    spectra = _spectra(thumbnails)
    for rows in neighbourhoods(spectra, all_pairs):
        yield from _pairs_between(thumbnails, spectra, rows, rows)


def plain_pairs_across(ours: Pixels, theirs: Pixels) -> Iterator[tuple[Indices, Indices]]:
    """Batches of (our row, their row)."""
    thumbnails = np.concatenate([ours, theirs])
    spectra = _spectra(thumbnails)
    for rows in neighbourhoods(spectra):
        sides = np.split(rows, [rows.searchsorted(len(ours))])
        if all(map(len, sides)):
            for first, second, _ in _pairs_between(thumbnails, spectra, *sides):
                yield first, second - len(ours)


def _pairs_between(
    thumbnails: Pixels, spectra: Vectors, ours: Indices, theirs: Indices
) -> Iterator[tuple[Indices, Indices, NDArray[np.bool_]]]:
    for places, bounds in product_blocks(spectra[ours], spectra[theirs]):
        for start in range(0, len(places), _ROWS_CHECKED_TOGETHER):
            some = slice(start, start + _ROWS_CHECKED_TOGETHER)
            rows = ours[places[some]]
            possible = (bounds[some] > COPY_CORRELATION - _ROUNDING) & (rows[:, None] < theirs)
            first, second = rows[possible.any(axis=1)], theirs[possible.any(axis=0)]
            if len(first):
                alike = oriented_correlations(thumbnails[first], thumbnails[second]) > COPY_CORRELATION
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
