"""What the estimators here share, and one way to read any classifier's scores."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from fibonet.data.grouping.similarity import Indices

Matrix = NDArray[Any]

_FLOATS = [np.float64, np.float32]
# One neighbour gives probabilities of 0 and 1, which no temperature could soften.
_LEAST_PROBABILITY = 1e-6
_BLOCK_CELLS = 2**23


class ScoringClassifier(ClassifierMixin, BaseEstimator):
    """Checks the input. A subclass sees classes as numbers from 0, and gives a score for each."""

    def fit(self, X: ArrayLike, y: ArrayLike) -> Any:
        features, labels = validate_data(self, X, y, dtype=_FLOATS)
        check_classification_targets(labels)
        self.classes_, targets = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("Training needs two classes or more, but got 1 class.")
        self._fit(features, targets)
        return self

    def decision_function(self, X: ArrayLike) -> Matrix:
        scores = self._checked_scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: ArrayLike) -> Matrix:
        best = self._checked_scores(X).argmax(axis=1)
        return self.classes_[best]

    def _checked_scores(self, X: ArrayLike) -> Matrix:
        check_is_fitted(self)
        return self._scores(validate_data(self, X, dtype=_FLOATS, reset=False))

    @abstractmethod
    def _fit(self, features: Matrix, targets: Indices) -> None: ...

    @abstractmethod
    def _scores(self, features: Matrix) -> Matrix: ...


def logits_of(classifier: Any, features: Matrix) -> Matrix:
    """A column for each class, whose highest is the answer. A temperature makes them probabilities."""
    if callable(classifier):
        return classifier(features)
    if (
        hasattr(classifier, "decision_function")
        and getattr(classifier, "decision_function_shape", "") != "ovo"
    ):
        return two_sided(classifier.decision_function(features))
    if hasattr(classifier, "predict_proba"):
        return as_logits(classifier.predict_proba(features))
    return as_logits(classifier.predict(features)[:, None] == classifier.classes_)


def two_sided(decisions: Matrix) -> Matrix:
    return np.stack([-decisions / 2, decisions / 2], axis=1) if decisions.ndim == 1 else decisions


def as_logits(probabilities: Matrix) -> Matrix:
    return np.log(probabilities.astype(np.float64).clip(min=_LEAST_PROBABILITY))


def row_blocks(rows: int, cells_a_row: int) -> Iterator[slice]:
    """So that memory does not grow with the number of rows."""
    step = max(1, _BLOCK_CELLS // max(1, cells_a_row))
    return (slice(start, start + step) for start in range(0, rows, step))
