"""Many decision trees on one table, grown side by side.

On a few hundred rows, scikit-learn spends most of a tree's time on checks and on sorting. Here each feature
is sorted once, and each step splits one leaf of every tree. The trees are those of `DecisionTreeClassifier`
with `max_leaf_nodes`, but for the choice between equally good splits.
"""

import numpy as np

from fibonet.data.grouping.similarity import Indices
from fibonet.ensembles.base import Matrix

# Weights become whole numbers of about this sum. Running sums are then exact, so no tree affects another.
_WHOLE_WEIGHT = 2.0**52


class SortedTable:
    def __init__(self, features: Matrix, targets: Indices) -> None:
        # Rounded as scikit-learn does, so that a threshold fits between any two values.
        columns = features.T.astype(np.float32).astype(np.float64)
        varies = np.ptp(columns, axis=1) > 0
        self.columns = columns[varies] if varies.any() else columns
        self.order = self.columns.argsort(axis=1)
        self.targets, self.classes = targets, int(targets.max()) + 1

    def leaf_shares(self, weights: Matrix, splits: int, generator: np.random.RandomState) -> Matrix:
        """A tree for each row of `weights`, and by class, tree and row, the class's share of the row's leaf.

        A row without weight has no part in its tree, but gets an answer. `generator` settles ties.
        """
        shuffled = generator.permutation(len(self.columns))
        whole = np.ceil(weights * (_WHOLE_WEIGHT / weights.sum(axis=1, keepdims=True))).astype(np.int64)
        by_class = whole * (self.targets == np.arange(self.classes)[:, None, None])
        growth = _Growth(self.columns[shuffled], self.order[shuffled], by_class, splits)
        for new_leaf in range(1, splits + 1):
            if not growth.split_best_leaves(new_leaf):
                break
        totals = growth.totals.reshape(self.classes, -1).take(growth.leaves + growth.first_leaves, axis=1)
        return totals / totals.sum(axis=0)


class _Growth:
    """An entry is a row in a tree, numbered tree × rows + row.

    `entries` has those with weight, once for each feature. A leaf's entries are a stretch of it, sorted by
    that feature.
    """

    def __init__(self, columns: Matrix, order: Indices, weights: Matrix, splits: int) -> None:
        classes, trees, rows = weights.shape
        self.columns, self.weights = columns, weights.reshape(classes, -1)
        self.values = np.tile(columns, trees).ravel()
        self.feature_starts = np.arange(len(columns))[:, None] * trees * rows
        self.leaves = np.zeros((trees, rows), np.int16)
        self.first_leaves = np.arange(trees)[:, None] * (splits + 1)
        # By tree and leaf: its stretch, its classes' weights, and its best split.
        shape = (trees, splits + 1)
        self.starts, self.sizes, self.features, self.left_sizes = np.zeros((4, *shape), np.intp)
        self.totals = np.zeros((classes, *shape))
        self.thresholds, self.gains = np.zeros(shape), np.full(shape, -np.inf)

        has_weight = weights.any(axis=0)
        entries = (order[:, None] + np.arange(trees)[:, None] * rows).reshape(len(order), -1)
        self.entries = _chosen(entries, has_weight.take(entries))
        sizes = has_weight.sum(axis=1)
        self._add_leaves(
            np.arange(trees), np.zeros(trees, np.intp), sizes.cumsum() - sizes, sizes, self.entries
        )

    def split_best_leaves(self, new_leaf: int) -> bool:
        """The left side keeps its leaf's number. False if no tree has a leaf to split."""
        trees = np.flatnonzero(self.gains.max(axis=1) > -np.inf)
        if not len(trees):
            return False
        leaves = self.gains[trees].argmax(axis=1)
        best = trees, leaves
        goes_right = np.zeros(self.leaves.shape, bool)
        is_above = self.columns[self.features[best]] > self.thresholds[best][:, None]
        goes_right[trees] = is_above & (self.leaves[trees] == leaves[:, None])
        np.maximum(self.leaves, goes_right * np.int16(new_leaf), out=self.leaves)

        starts, sizes, left_sizes = self.starts[best], self.sizes[best], self.left_sizes[best]
        entries = self.entries.take(_stretches(starts, sizes), axis=1)
        is_right = goes_right.take(entries)
        entries = np.concatenate([_chosen(entries, ~is_right), _chosen(entries, is_right)], axis=1)
        starts, sizes = np.append(starts, starts + left_sizes), np.append(left_sizes, sizes - left_sizes)
        self.entries[:, _stretches(starts, sizes)] = entries
        leaves = np.append(leaves, np.full(len(trees), new_leaf))
        self._add_leaves(np.append(trees, trees), leaves, starts, sizes, entries)
        return True

    def _add_leaves(
        self, trees: Indices, leaves: Indices, starts: Indices, sizes: Indices, entries: Indices
    ) -> None:
        """Finds their best splits. `entries` has their stretches, one after another."""
        ends = sizes.cumsum()
        firsts = ends - sizes
        sums = self.weights.take(entries, axis=1)
        totals = np.add.reduceat(sums[:, 0], firsts, axis=1)
        # So that the running sums start again at each leaf.
        sums[:, :, firsts[1:]] -= totals[:, None, :-1]
        left = sums.cumsum(axis=2, out=sums).astype(np.float64)
        totals = totals.astype(np.float64)
        purities = _purity(totals.repeat(sizes, axis=1)[:, None] - left)
        purities += _purity(left)

        # A split follows an entry, where the next one is of the same leaf and has another value.
        values = self.values.take(entries + self.feature_starts)
        purities[:, :-1] *= values[:, 1:] > values[:, :-1]
        purities[:, ends - 1] = 0
        highest = purities.max(axis=0)
        best = np.maximum.reduceat(highest, firsts)
        winners = np.flatnonzero(highest == best.repeat(sizes))
        places = winners[winners.searchsorted(firsts)]
        features = purities[:, places].argmax(axis=0)

        new = trees, leaves
        self.starts[new], self.sizes[new], self.totals[:, trees, leaves] = starts, sizes, totals
        self.features[new], self.left_sizes[new] = features, places - firsts + 1
        self.thresholds[new] = (
            values[features, places] + values[features, np.minimum(places + 1, ends - 1)]
        ) / 2
        can_split = (best > 0) & ((totals > 0).sum(axis=0) > 1)
        self.gains[new] = np.where(can_split, best - _purity(totals), -np.inf)


def _purity(weights: Matrix) -> Matrix:
    """Gini's, times the weight: the classes' squared weights over their sum. It is 0 for no weight."""
    total = weights.sum(axis=0)
    purity = np.einsum("c...,c...->...", weights, weights)
    purity /= np.maximum(total, 1, out=total)
    return purity


def _chosen(entries: Indices, wanted: Matrix) -> Indices:
    """Each feature has equally many."""
    return entries.compress(wanted.ravel()).reshape(len(entries), -1)


def _stretches(starts: Indices, sizes: Indices) -> Indices:
    ends = sizes.cumsum()
    return np.arange(ends[-1]) + (starts + sizes - ends).repeat(sizes)
