"""AdaBoost (SAMME) on decision stumps. Each feature is sorted once, where scikit-learn sorts every round."""

import numpy as np

from fibonet.data.grouping.similarity import Indices
from fibonet.ensembles.base import Matrix, ScoringClassifier

# Blocks of features that stay in the CPU's cache, and that torch sums without starting threads.
_BLOCK_CELLS = 2**15
# scikit-learn's trees do not split between values that are closer.
_LEAST_GAP = 1e-7
_EPSILON = np.finfo(np.float64).eps


class StumpBoost(ScoringClassifier):
    """As `AdaBoostClassifier` with its default trees, but of equally good splits it takes the first."""

    def __init__(self, n_estimators: int = 50, learning_rate: float = 1.0) -> None:
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate

    def scores_after(self, features: Matrix, rounds: int) -> Matrix:
        """Each class's weighted votes from the first `rounds` stumps."""
        is_above = features[:, self.features_[:rounds]].astype(np.float32) > self.thresholds_[:rounds]
        votes = np.eye(len(self.classes_))[self.answers_[:rounds]] * self.weights_[:rounds, None, None]
        return ~is_above @ votes[:, 0] + is_above @ votes[:, 1]

    def _scores(self, features: Matrix) -> Matrix:
        return self.scores_after(features, self.n_estimators)

    def _fit(self, features: Matrix, targets: Indices) -> None:
        if self.n_estimators < 1 or not self.learning_rate > 0:
            raise ValueError("n_estimators and learning_rate must be above 0.")
        columns, classes = np.ascontiguousarray(features.T, np.float32), len(self.classes_)
        step = max(1, _BLOCK_CELLS // len(targets))
        blocks = [
            _SortedBlock(columns[start : start + step], targets) for start in range(0, len(columns), step)
        ]
        weights = np.full(len(targets), 1 / len(targets))
        stumps: list[tuple[int, float, Matrix, float]] = []
        for _ in range(self.n_estimators):
            weights = weights.clip(min=_EPSILON)
            terms = _RoundTerms(weights, targets)
            splits = [block.best_split(terms) for block in blocks]
            best = int(np.argmax([purity for purity, _, _ in splits]))
            feature, threshold = best * step + splits[best][1], splits[best][2]
            sides = (columns[feature] > np.float64(threshold)).astype(np.intp)
            answers = (
                np.bincount(sides * classes + targets, weights, 2 * classes).reshape(2, -1).argmax(axis=1)
            )
            wrong = answers[sides] != targets
            error = np.average(wrong, weights=weights)
            is_last = error <= 0 or error >= 1 - 1 / classes
            if is_last and error > 0 and stumps:
                break
            say = 1.0 if is_last else self.learning_rate * np.log((1 - error) / error * (classes - 1))
            stumps.append((feature, threshold, answers, say))
            if is_last:
                break
            # Lowering the right rows' weights comes to the same, and cannot overflow.
            weights = weights * np.exp(-say * ~wrong)
            weights /= weights.sum()
        self.features_, self.thresholds_, self.answers_, self.weights_ = map(
            np.array, zip(*stumps, strict=True)
        )


class _RoundTerms:
    """What the blocks of one round share."""

    def __init__(self, weights: Matrix, targets: Indices) -> None:
        totals = np.bincount(targets, weights)
        self.weights, self.total, self.squares = weights, totals.sum(), totals @ totals
        self.class_starts = np.repeat(totals.cumsum() - totals, np.bincount(targets))
        # As one complex number, both are gathered and summed in one pass.
        self.pairs = weights + 2j * weights * totals[targets]


class _SortedBlock:
    def __init__(self, columns: Matrix, targets: Indices) -> None:
        self.columns = columns
        order = np.argsort(columns, axis=1, kind="stable")
        by_class = np.argsort(targets[order].astype(np.int16), axis=1, kind="stable")
        places = np.argsort(by_class, axis=1) + np.arange(0, columns.size, len(targets))[:, None]
        self.order, self.class_order, self.places = (
            indices.astype(np.min_scalar_type(columns.size))
            for indices in (order, np.take_along_axis(order, by_class, 1), places)
        )
        values = np.take_along_axis(columns, order, 1)
        self.can_split = np.diff(values, append=values[:, -1:]) > _LEAST_GAP

    def best_split(self, terms: _RoundTerms) -> tuple[float, int, float]:
        """Purity, feature and threshold. A side's Gini purity is its squared class weights by its weight.

        A row that joins the left adds w · (2 · its class's weight so far − w) to the squares, so the cost
        does not grow with the number of classes.
        """
        weights = terms.weights.take(self.class_order, mode="wrap")
        added = _running_sums(weights)
        added -= terms.class_starts
        added += added
        added -= weights
        added *= weights
        left = _running_sums(added.take(self.places, mode="wrap"))
        sums = _running_sums(terms.pairs.take(self.order, mode="wrap"))
        right = left - sums.imag
        right += terms.squares
        rest = terms.total - sums.real
        # Rounding must not make much of a side that weighs next to nothing.
        right /= np.maximum(rest, 1e-9, out=rest)
        left /= np.maximum(sums.real, 1e-9)
        left += right
        left *= self.can_split
        feature, place = divmod(int(left.argmax()), left.shape[1])
        if not self.can_split[feature, place]:
            return 0.0, feature, np.inf
        threshold = self.columns[feature, self.order[feature, place : place + 2]].mean(dtype=np.float64)
        return float(left[feature, place]), feature, float(threshold)


def _running_sums(rows: Matrix) -> Matrix:
    # NumPy's takes three times as long. Imported here, as `grade` would wait seconds for it and never use it.
    import torch

    return torch.from_numpy(rows).cumsum(dim=1).numpy()
