"""Classifiers that know nothing of tumours. What they score, a model could score without learning any."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fibonet.data.grouping.similarity import Indices, highest, product_blocks, unit_vectors
from fibonet.data.preprocessing import Pixels

_SHORTLIST = 64


def nearest_images(queries: Pixels, training: Pixels) -> Indices:
    """The pixel matcher: for each thumbnail, the training row that correlates best with it."""
    blocks = product_blocks(unit_vectors(queries), unit_vectors(training))
    return np.concatenate([products.argmax(axis=1) for _, products in blocks])


def nearest_in_other_folds(thumbnails: Pixels, foldings: Indices) -> Indices:
    """The pixel matcher under many cross-validations (foldings, images), in one pass over the pairs."""
    vectors = unit_vectors(thumbnails)
    nearest = np.empty_like(foldings)
    for rows, products in product_blocks(vectors, vectors):
        shortlist = highest(products, min(_SHORTLIST, len(vectors)))
        for folds, found in zip(foldings, nearest, strict=True):
            outside = folds[shortlist] != folds[rows, None]
            found[rows] = shortlist[np.arange(len(rows)), outside.argmax(axis=1)]
            stuck = np.flatnonzero(~outside.any(axis=1))
            found[rows[stuck]] = np.where(folds == folds[rows[stuck], None], -2, products[stuck]).argmax(
                axis=1
            )
    return nearest


def largest_class_guesses(targets: Indices, folds: Indices) -> Indices:
    guesses = np.empty_like(targets)
    for fold in np.unique(folds):
        guesses[folds == fold] = np.bincount(targets[folds != fold]).argmax()
    return guesses


def file_property_guesses(properties: NDArray[np.float32], targets: Indices, folds: Indices) -> Indices:
    """A decision tree on numbers that describe the files, and no pixel."""
    from sklearn.tree import DecisionTreeClassifier

    guesses = np.empty_like(targets)
    for fold in np.unique(folds):
        held = folds == fold
        tree = DecisionTreeClassifier(min_samples_leaf=5, max_depth=16, random_state=0)
        guesses[held] = tree.fit(properties[~held], targets[~held]).predict(properties[held])
    return guesses


def pair_agreement(groups: Sequence[int], patients: Sequence[int]) -> tuple[float | None, float | None]:
    """Of the pairs within a group, the share of one patient; and of one patient's, the share in a group."""

    def pairs(*columns: Sequence[int]) -> int:
        sizes = np.unique(columns, axis=1, return_counts=True)[1]
        return int((sizes * (sizes - 1) // 2).sum())

    both, grouped, related = pairs(groups, patients), pairs(groups), pairs(patients)
    return both / grouped if grouped else None, both / related if related else None
