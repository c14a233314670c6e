"""Any number of decision trees as one set of arrays, through which all rows descend together."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from fibonet.data.similarity import Indices
from fibonet.ensembles.base import Matrix

# Pairs of a row and a tree that descend together: few enough for the CPU's cache.
_PAIRS_AT_ONCE = 2**15


class Tree(NamedTuple):
    """By node, with the root first. A leaf's left child is 0 or less."""

    left: Indices
    right: Indices
    features: Indices
    thresholds: Matrix
    values: Matrix


def summed(trees: Iterable[Tree], precision: str = "float32") -> Callable[[Matrix], Matrix]:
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
