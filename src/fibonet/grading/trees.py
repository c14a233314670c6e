"""Ensembles of scikit-learn's decision trees.

Its own ensembles clone each tree and check its input again, which on a few hundred rows takes longer than
growing it. These draw the same seeds, and so grow the same trees.
"""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import check_random_state

from fibonet.data.grouping.similarity import Indices
from fibonet.ensembles.base import Matrix, ScoringClassifier
from fibonet.ensembles.formulas import highest

_LEAST_LOSS = 1e-10
_EPSILON = np.finfo(np.float64).eps


def member_generators(random_state: Any, members: int) -> Iterator[np.random.RandomState]:
    """Each member's, seeded as in scikit-learn's ensembles. It is one object, as new ones are slow."""
    generator = np.random.RandomState()
    for seed in check_random_state(random_state).randint(np.iinfo(np.int32).max, size=members):
        generator.seed(seed)
        yield generator


class _TreeEnsemble(ScoringClassifier):
    def __init__(self, splits: int = 20, n_estimators: int = 100, random_state: Any = None) -> None:
        self.splits = splits
        self.n_estimators = n_estimators
        self.random_state = random_state

    def _fit(self, features: Matrix, targets: Indices) -> None:
        with config_context(assume_finite=True, skip_parameter_validation=True):
            members = list(self._members(np.ascontiguousarray(features, np.float32), targets))
        self.trees_, self.weights_ = zip(*members, strict=True)

    def _scores(self, features: Matrix) -> Matrix:
        rows = np.ascontiguousarray(features, np.float32)
        return np.tensordot(self.weights_, [self._votes(tree, rows) for tree in self.trees_], 1)

    def _votes(self, tree: Any, rows: Matrix) -> Matrix:
        return tree.predict(rows)

    def _grow(self, rows: Matrix, targets: Indices, weights: Matrix, **settings: Any) -> Any:
        """Its `predict` gives each class's share of a row's leaf."""
        learner = DecisionTreeClassifier(max_leaf_nodes=self.splits + 1, **settings)
        return learner.fit(rows, targets, weights, check_input=False).tree_

    @abstractmethod
    def _members(self, rows: Matrix, targets: Indices) -> Iterator[tuple[Any, float]]:
        """Each tree, and its say in the vote."""


class Forest(_TreeEnsemble):
    """As `RandomForestClassifier`."""

    def _members(self, rows: Matrix, targets: Indices) -> Iterator[tuple[Any, float]]:
        for generator in member_generators(self.random_state, self.n_estimators):
            # The bootstrap and the tree both start from the member's seed.
            start = generator.get_state()
            counts = np.bincount(generator.randint(len(rows), size=len(rows)), minlength=len(rows))
            generator.set_state(start)
            yield self._grow(rows, targets, counts, max_features="sqrt", random_state=generator), 1.0


class _Boosting(_TreeEnsemble):
    def __init__(
        self, splits: int = 20, n_estimators: int = 100, learning_rate: float = 0.1, random_state: Any = None
    ) -> None:
        super().__init__(splits, n_estimators, random_state)
        self.learning_rate = learning_rate


class AdaBoost(_Boosting):
    """As `AdaBoostClassifier`, which is SAMME."""

    def _members(self, rows: Matrix, targets: Indices) -> Iterator[tuple[Any, float]]:
        weights, classes = np.ones(len(rows)), len(self.classes_)
        for number, generator in enumerate(member_generators(self.random_state, self.n_estimators)):
            weights = (weights / weights.sum()).clip(min=_EPSILON)
            tree = self._grow(rows, targets, weights, random_state=generator)
            wrong = tree.predict(rows).argmax(axis=1) != targets
            error = (wrong * weights).sum() / weights.sum()
            if not 0 < error < 1 - 1 / classes:
                if error == 0 or number == 0:
                    yield tree, 1.0
                return
            say = self.learning_rate * (np.log((1 - error) / error) + np.log(classes - 1))
            # As scikit-learn rounds it, since the last digit decides between equally good splits.
            weights = np.exp(np.log(weights) + say * wrong)
            yield tree, say

    def _votes(self, tree: Any, rows: Matrix) -> Matrix:
        return highest(tree.predict(rows))


class RUSBoost(_Boosting):
    """AdaBoost.M2 in which each round learns from equally many rows of each class (Seiffert et al. 2010)."""

    def _members(self, rows: Matrix, targets: Indices) -> Iterator[tuple[Any, float]]:
        generator, smallest = check_random_state(self.random_state), np.bincount(targets).min()
        by_class = [np.flatnonzero(targets == number) for number in range(len(self.classes_))]
        # One weight for each pair of a row and a wrong class.
        weights = 1 - np.eye(len(by_class))[targets]
        start, tie_breaker = generator.get_state(), np.random.RandomState()
        for _ in range(self.n_estimators):
            weights /= weights.sum()
            drawn = np.concatenate([generator.choice(own, smallest, replace=False) for own in by_class])
            tie_breaker.set_state(start)
            tree = self._grow(
                rows[drawn], targets[drawn], weights[drawn].sum(axis=1), random_state=tie_breaker
            )
            shares = tree.predict(rows)
            losses = (1 - np.take_along_axis(shares, targets[:, None], axis=1) + shares) / 2
            # A learner that is no better than chance gets no say, and the next draw may do better.
            loss = np.clip((weights * losses).sum(), _LEAST_LOSS, 0.5)
            say = self.learning_rate * np.log((1 - loss) / loss)
            weights *= np.exp(say * (losses - 1))
            yield tree, say
