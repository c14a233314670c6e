"""The arithmetic of fitted models. A step is one of these functions with its arrays bound by `partial`.

Stored models hold the names in `FORMULAS` and of their arguments, so neither may change its meaning.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, special
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import pairwise_kernels

from fibonet.data.grouping.similarity import Indices
from fibonet.ensembles.base import Matrix, as_logits, row_blocks, two_sided
from fibonet.ensembles.svm import OneAgainstOne

Step = Callable[[Matrix], Matrix]

# Pairs of a row and a tree that descend together: few enough for the CPU's cache.
_PAIRS_AT_ONCE = 2**15
# The logistic function as a sum of five error functions (Williams and Barber 1998), as in scikit-learn.
_ERF_SCALES = np.array([0.41, 0.4, 0.37, 0.44, 0.39])
_ERF_WEIGHTS = np.array([-1854.8214151, 3516.89893646, 221.29346712, 128.12323805, -2010.49422654])


class Tree(NamedTuple):
    """By node, with the root first. A leaf's left child is 0 or less."""

    left: Indices
    right: Indices
    features: Indices
    thresholds: Matrix
    values: Matrix


def summed(trees: Iterable[Tree], precision: str = "float32") -> Step:
    """The step that adds up the trees' answers, for features that are rounded to `precision`."""
    splits = leaves = 0
    parts = []
    for tree in trees:
        is_split = tree.left > 0
        numbers = np.where(is_split, splits + is_split.cumsum() - 1, -leaves - (~is_split).cumsum())
        children = numbers[np.stack([tree.left[is_split], tree.right[is_split]], axis=1)]
        parts.append(
            (
                numbers[:1],
                children,
                tree.features[is_split],
                tree.thresholds[is_split],
                tree.values[~is_split],
            )
        )
        splits, leaves = splits + len(children), leaves + len(numbers) - len(children)
    names = ("roots", "children", "features", "thresholds", "values")
    arrays = dict(zip(names, map(np.concatenate, zip(*parts, strict=True)), strict=True))
    return partial(leaf_sums, precision=precision, **arrays)


def leaf_sums(
    rows: Matrix,
    roots: Indices,
    children: Indices,
    features: Indices,
    thresholds: Matrix,
    values: Matrix,
    precision: str,
) -> Matrix:
    """Splits are numbered from 0 up, and leaves from -1 down. A row above the threshold goes right."""
    cells, sums = rows.astype(precision).ravel(), np.zeros((len(rows), values.shape[1]))
    step = max(1, _PAIRS_AT_ONCE // len(rows))
    for first in range(0, len(roots), step):
        reached = roots[first : first + step].repeat(len(rows))
        pairs = np.flatnonzero(reached >= 0)
        nodes, starts = reached[pairs], pairs % len(rows) * rows.shape[1]
        while len(pairs):
            goes_right = cells.take(starts + features.take(nodes)) > thresholds.take(nodes)
            reached[pairs] = nodes = children.take(2 * nodes + goes_right)
            descending = np.flatnonzero(nodes >= 0)
            pairs, nodes, starts = pairs.take(descending), nodes.take(descending), starts.take(descending)
        sums += values.take(~reached, axis=0).reshape(-1, *sums.shape).sum(axis=0)
    return sums


def chain(rows: Matrix, steps: Sequence[Step]) -> Matrix:
    for step in steps:
        rows = step(rows)
    return rows


def side_by_side(rows: Matrix, steps: Sequence[Step]) -> Matrix:
    return np.hstack([step(rows) for step in steps])


def average(rows: Matrix, steps: Sequence[Step]) -> Matrix:
    return np.mean([step(rows) for step in steps], axis=0)


def in_blocks(rows: Matrix, step: Step, cells_a_row: int) -> Matrix:
    return np.concatenate([step(rows[block]) for block in row_blocks(len(rows), cells_a_row)])


def affine(rows: Matrix, weights: Matrix, offsets: Matrix | float = 0.0) -> Matrix:
    return rows @ weights + offsets


def rescale(rows: Matrix, scales: Matrix | float = 1.0, offsets: Matrix | float = 0.0) -> Matrix:
    return rows * scales + offsets


def relu(rows: Matrix) -> Matrix:
    return np.maximum(rows, 0)


def softmax(rows: Matrix) -> Matrix:
    return special.softmax(rows, axis=1)


def above(rows: Matrix, threshold: float) -> Matrix:
    return rows > threshold


def highest(scores: Matrix) -> Matrix:
    """A probability of 1 for the first of the highest scores."""
    return np.eye(scores.shape[1])[scores.argmax(axis=1)]


def class_scores(decisions: Matrix) -> Matrix:
    """A column for each class. A lone column is the lead of the second of two classes."""
    return two_sided(decisions[:, 0]) if decisions.shape[1] == 1 else decisions


def class_shares(weights: Matrix) -> Matrix:
    """Rows that add up to 1. A lone column is the probability of the second of two classes."""
    if weights.shape[1] == 1:
        return np.hstack([1 - weights, weights])
    weights = np.where(weights.any(axis=1, keepdims=True), weights, 1)
    return weights / weights.sum(axis=1, keepdims=True)


def interpolate(rows: Matrix, knots: Matrix, values: Matrix) -> Matrix:
    return np.interp(rows, knots, values)


def kernel(rows: Matrix, centres: Matrix, name: str, settings: Mapping[str, float]) -> Matrix:
    return pairwise_kernels(rows, centres, name, filter_params=True, **settings)


def distances(rows: Matrix, centres: Matrix, metric: str) -> Matrix:
    return cdist(rows, centres, metric)


def neighbour_sums(rows: Matrix, centres: Matrix, values: Matrix, count: int) -> Matrix:
    return values[cdist(rows, centres).argsort(axis=1, kind="stable")[:, :count]].sum(axis=1)


def category_sums(rows: Matrix, tables: Sequence[Matrix]) -> Matrix:
    """Each feature's whole number picks a column of its table."""
    picked = (table.T[column] for table, column in zip(tables, rows.astype(int).T, strict=True))
    return sum(picked, np.zeros(1))


def gaussian_bayes(rows: Matrix, means: Matrix, variances: Matrix, priors: Matrix) -> Matrix:
    squares = [
        ((rows - mean) ** 2 / spread).sum(axis=1) for mean, spread in zip(means, variances, strict=True)
    ]
    densities = -0.5 * np.log(2 * np.pi * variances).sum(axis=1) - 0.5 * np.transpose(squares)
    return softmax(special.xlogy(1, priors) + densities)


def gaussian_process(
    similarities: Matrix, variance: float, residuals: Matrix, roots: Matrix, cholesky: Matrix
) -> Matrix:
    """The Laplace approximation's probability (Rasmussen and Williams 2006, algorithm 3.2)."""
    covariances = variance * similarities
    explained = linalg.solve_triangular(cholesky, (covariances * roots).T, lower=True)
    means, variances = covariances @ residuals, variance - (explained**2).sum(axis=0)
    spreads = np.sqrt(1 + 2 * np.outer(variances, _ERF_SCALES**2))
    return (1 + special.erf(np.outer(means, _ERF_SCALES) / spreads)) @ _ERF_WEIGHTS[:, None] / 2


def guesses(rows: Matrix, priors: Matrix, seed: int | None) -> Matrix:
    return np.random.RandomState(seed).multinomial(1, priors, len(rows))


def pairwise_coupling(chances: Matrix, classes: int) -> Matrix:
    """From each pair's chance to each class's (Wu, Lin and Weng 2004), stopping where libsvm does."""
    first, second = np.triu_indices(classes, 1)
    results = np.full((len(chances), classes), 1 / classes)
    for row, shares in zip(chances.clip(1e-7, 1 - 1e-7), results, strict=True):
        beats = np.zeros((classes, classes))
        beats[first, second], beats[second, first] = row, 1 - row
        form = np.diag((beats**2).sum(axis=0)) - beats * beats.T
        for _ in range(max(100, classes)):
            if np.abs(form @ shares - shares @ form @ shares).max() < 0.005 / classes:
                break
            for number in range(classes):
                shares[number] += (shares @ form @ shares - form[number] @ shares) / form[number, number]
                shares /= shares.sum()
    return results


# Model files hold the argument's name, `duels`.
def pairwise_scores(similarities: Matrix, duels: OneAgainstOne) -> Matrix:
    return duels.scores(similarities)


def pairwise_margins(similarities: Matrix, duels: OneAgainstOne) -> Matrix:
    return duels.margins(similarities)


FORMULAS: dict[str, Callable[..., Any]] = {
    "above": above,
    "affine": affine,
    "average": average,
    "category_sums": category_sums,
    "chain": chain,
    "class_scores": class_scores,
    "class_shares": class_shares,
    "distances": distances,
    "duel_margins": pairwise_margins,
    "duel_scores": pairwise_scores,
    "gaussian_bayes": gaussian_bayes,
    "gaussian_process": gaussian_process,
    "guesses": guesses,
    "highest": highest,
    "in_blocks": in_blocks,
    "interpolate": interpolate,
    "kernel": kernel,
    "leaf_sums": leaf_sums,
    "logistic": special.expit,
    "logits": as_logits,
    "neighbour_sums": neighbour_sums,
    "pairwise_coupling": pairwise_coupling,
    "relu": relu,
    "rescale": rescale,
    "side_by_side": side_by_side,
    "softmax": softmax,
    "square": np.square,
    "tanh": np.tanh,
}
