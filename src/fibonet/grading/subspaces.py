"""Random subspace ensembles: each member sees every row, and half of the features.

They draw the subspaces that `BaggingClassifier` would, but share the work that it repeats for each member.
"""

from abc import abstractmethod
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.utils.random import sample_without_replacement

from fibonet.data.grouping.similarity import Indices
from fibonet.ensembles.base import Matrix, ScoringClassifier
from fibonet.grading.trees import member_generators


class _Subspaces(ScoringClassifier):
    def __init__(self, n_estimators: int = 100, random_state: Any = None) -> None:
        self.n_estimators = n_estimators
        self.random_state = random_state

    def _fit(self, features: Matrix, targets: Indices) -> None:
        width = features.shape[1]
        drawn = [
            sample_without_replacement(width, max(1, width // 2), random_state=generator)
            for generator in member_generators(self.random_state, self.n_estimators)
        ]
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
