"""The double ensemble's treatments of features. Each is fitted on training rows alone."""

from typing import Any, Literal

import numpy as np
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from fibonet.data.grouping.similarity import Indices
from fibonet.ensembles.base import Matrix

Treatment = Literal["none", "pca", "smote", "all"]

_NEIGHBOURS = 5
_MOST_GROWTH = 4


def treat(treatment: Treatment, features: Matrix, targets: Indices, seed: int) -> tuple[Any, Matrix, Indices]:
    """The transformer that later rows need, or None; and the rows to learn from."""
    transformer = None
    if treatment in ("pca", "all"):
        rows, width = features.shape
        pca = PCA(max(1, min(rows, width) // 2), svd_solver="covariance_eigh" if 2 * rows > width else "full")
        transformer = make_pipeline(MinMaxScaler(), pca).fit(features)
        features = transformer.transform(features)
    if treatment in ("smote", "all"):
        features, targets = _balanced(features, targets, seed)
    return transformer, features, targets


def _balanced(features: Matrix, targets: Indices, seed: int) -> tuple[Matrix, Indices]:
    """The given rows, and after them the new rows of each class that is too small."""
    counts, generator = np.bincount(targets), np.random.RandomState(seed)
    # Many small classes beside a large one would otherwise multiply the data.
    level = min(int(counts.max()), _MOST_GROWTH * len(targets) // len(counts))
    small = np.flatnonzero((counts > 0) & (counts < level))
    added = [_smote(features[targets == number], int(level - counts[number]), generator) for number in small]
    return np.concatenate([features, *added]), np.concatenate([targets, small.repeat(level - counts[small])])


def _smote(rows: Matrix, count: int, generator: np.random.RandomState) -> Matrix:
    """New rows, each between a row and one of its nearest neighbours (Chawla et al. 2002)."""
    if len(rows) == 1:
        return rows.repeat(count, axis=0)
    nearest = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(rows) - 1)).fit(rows)
    neighbours = nearest.kneighbors(return_distance=False)
    starts = np.resize(generator.permutation(len(rows)), count)
    ends = neighbours[starts, generator.randint(neighbours.shape[1], size=count)]
    gaps = generator.rand(count, 1).astype(np.result_type(rows, np.float32))
    return (1 - gaps) * rows[starts] + gaps * rows[ends]
