"""The rivals that average members fitted to random rows or features.

They draw what scikit-learn's ensembles would, and so give the same answers. Those clone each member and check
its input again, which on a few hundred rows takes longer than fitting it.
"""

from abc import abstractmethod
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from scipy.special import softmax
from sklearn import config_context
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import check_random_state
from sklearn.utils.random import sample_without_replacement

from fibonet.data.grouping.similarity import Indices
from fibonet.ensembles.base import Matrix, ScoringClassifier

_FOREST_LEAVES = 351


class _Bagging(ScoringClassifier):
    def __init__(self, n_estimators: int = 100, random_state: Any = None) -> None:
        self.n_estimators = n_estimators
        self.random_state = random_state

    def _seeds(self) -> Indices:
        """One for each member. Seeding a generator again is far quicker than making one."""
        return check_random_state(self.random_state).randint(np.iinfo(np.int32).max, size=self.n_estimators)


class Forest(_Bagging):
    """As `RandomForestClassifier`."""

    def _fit(self, features: Matrix, targets: Indices) -> None:
        rows, generator = np.ascontiguousarray(features, np.float32), np.random.RandomState()
        self.trees_ = []
        with config_context(assume_finite=True, skip_parameter_validation=True):
            for seed in self._seeds():
                generator.seed(seed)
                counts = np.bincount(generator.randint(len(rows), size=len(rows)), minlength=len(rows))
                generator.seed(seed)
                tree = DecisionTreeClassifier(
                    max_features="sqrt", max_leaf_nodes=_FOREST_LEAVES, random_state=generator
                )
                self.trees_.append(tree.fit(rows, targets, counts, check_input=False).tree_)

    def _scores(self, features: Matrix) -> Matrix:
        rows = np.ascontiguousarray(features, np.float32)
        return np.sum([tree.predict(rows) for tree in self.trees_], axis=0)


class _Subspaces(_Bagging):
    """Each member sees every row, and half of the features."""

    def _fit(self, features: Matrix, targets: Indices) -> None:
        width, generator, drawn = features.shape[1], np.random.RandomState(), []
        for seed in self._seeds():
            generator.seed(seed)
            drawn.append(sample_without_replacement(width, max(1, width // 2), random_state=generator))
        self.subspaces_, self.counts_ = np.unique(np.sort(drawn), axis=0, return_counts=True)
        self._fit_members(features, targets)

    def _scores(self, features: Matrix) -> Matrix:
        return np.tensordot(self.counts_, self._probabilities(features), 1)

    @abstractmethod
    def _fit_members(self, features: Matrix, targets: Indices) -> None: ...

    @abstractmethod
    def _probabilities(self, features: Matrix) -> Matrix:
        """By subspace, row and class."""


class SubspaceDiscriminant(_Subspaces):
    """A member's means and covariance are parts of those of all the features."""

    def _fit_members(self, features: Matrix, targets: Indices) -> None:
        whole = LinearDiscriminantAnalysis("lsqr").fit(features, targets)
        means = whole.means_.T[self.subspaces_]
        covariances = whole.covariance_[self.subspaces_[:, :, None], self.subspaces_[:, None]]
        self.coef_ = np.linalg.pinv(covariances, hermitian=True) @ means
        self.intercept_ = np.log(whole.priors_) - (means * self.coef_).sum(axis=1, keepdims=True) / 2

    def _probabilities(self, features: Matrix) -> Matrix:
        return softmax(features.T[self.subspaces_].swapaxes(1, 2) @ self.coef_ + self.intercept_, axis=2)


class SubspaceNeighbour(_Subspaces):
    """Each member votes for the class of its nearest row."""

    def _fit_members(self, features: Matrix, targets: Indices) -> None:
        self.features_, self.targets_ = features, targets

    def _probabilities(self, features: Matrix) -> Matrix:
        nearest = [
            KDTree(self.features_[:, seen], balanced_tree=False).query(features[:, seen])[1]
            for seen in self.subspaces_
        ]
        return np.eye(len(self.classes_))[self.targets_[nearest]]
