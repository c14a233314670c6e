"""Logistic regression that chooses its penalty, and how far to compress its features, by cross-validation."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax
from sklearn.utils import check_random_state

from fibonet.data.grouping.similarity import Indices
from fibonet.ensembles.base import Matrix, ScoringClassifier

__all__ = ["TunedLogistic"]

# A feature x becomes asinh(x / knee), which is linear below the knee and logarithmic above it. Sizes and
# shares span orders of magnitude, and may be 0. These are multiples of the feature's mean size.
KNEES = (10.0, 1.0, 0.1, 0.01)
# As scikit-learn's `alpha`. Strongest first, as each fit starts from the one before.
PENALTIES = (100.0, 30.0, 10.0, 3.0, 1.0, 0.3, 0.1)
INNER_FOLDS = 5
# Keeps the intercept finite for a class that an inner fold lacks.
_INTERCEPT_PENALTY = 1e-4
_MOST_STEPS = 100
_LEAST_GAIN = 1e-8


class TunedLogistic(ScoringClassifier):
    """The knee and the penalty minimise the log loss on inner folds, which rewards calibrated probabilities.

    Args:
        balanced: Give the probabilities that would hold if all classes were equally common.
        random_state: Seed of the inner folds.
    """

    def __init__(self, balanced: bool = False, random_state: Any = None) -> None:
        self.balanced = balanced
        self.random_state = random_state

    def predict_proba(self, X: ArrayLike) -> Matrix:
        return softmax(self._checked_scores(X), axis=1)

    def _fit(self, features: Matrix, targets: Indices) -> None:
        truth = np.eye(len(self.classes_))[:, targets]
        sizes = np.abs(features).mean(axis=0, dtype=np.float64)
        self.sizes_ = np.where(sizes > 0, sizes, 1.0)
        held_out = _deal(targets, check_random_state(self.random_state)) == np.arange(INNER_FOLDS)[:, None]
        losses = []
        for knee in KNEES:
            self._set_knee(knee, features)
            design = self._design(features)
            losses += [
                -(truth * held_out[:, None] * _log_probabilities(weights, design)).sum()
                for weights in _fits(design, truth, ~held_out)
            ]
        best_knee, best_penalty = divmod(int(np.argmin(losses)), len(PENALTIES))
        self._set_knee(KNEES[best_knee], features)
        self.penalty_ = PENALTIES[best_penalty]
        every_row = np.ones((1, len(targets)), bool)
        (self.weights_,) = list(_fits(self._design(features), truth, every_row))[best_penalty]
        if self.balanced:
            self.weights_[:, 0] -= np.log(truth.mean(axis=1))

    def _scores(self, features: Matrix) -> Matrix:
        return (self.weights_ @ self._design(features)).T

    def _set_knee(self, knee: float, features: Matrix) -> None:
        self.knee_ = knee
        compressed = self._compressed(features)
        self.mean_ = compressed.mean(axis=0)
        # A constant feature has a deviation of rounding errors, which must not be scaled up.
        self.scale_ = np.where(np.ptp(compressed, axis=0) > 0, compressed.std(axis=0), np.inf)

    def _compressed(self, features: Matrix) -> Matrix:
        return np.arcsinh(features / (self.knee_ * self.sizes_))

    def _design(self, features: Matrix) -> Matrix:
        """A column for each row: 1 for the intercept, and then its standardised features."""
        standardised = (self._compressed(features) - self.mean_) / self.scale_
        return np.vstack([np.ones(len(features)), standardised.T])


def _deal(targets: Indices, generator: np.random.RandomState) -> Indices:
    """Each row's fold, stratified. Unlike `StratifiedKFold`, this takes classes of any size."""
    return np.lexsort((generator.rand(len(targets)), targets)).argsort() % INNER_FOLDS


def _fits(design: Matrix, truth: Matrix, in_training: NDArray[np.bool_]) -> Iterator[Matrix]:
    """Under each penalty, the weights by fold, class and term."""
    weights = np.zeros((len(in_training), len(truth), len(design)))
    # Of each pair of terms, by row.
    products = (design[:, None] * design).reshape(-1, design.shape[1]).T
    for penalty in PENALTIES:
        # scikit-learn penalises the difference of two classes' weights, which is twice each one.
        ridge = np.full(len(design), penalty * (2 if len(truth) == 2 else 1))
        ridge[0] = _INTERCEPT_PENALTY
        yield (weights := _newton(weights, design, products, truth, in_training[:, None], ridge))


def _newton(
    weights: Matrix, design: Matrix, products: Matrix, truth: Matrix, counted: Matrix, ridge: Matrix
) -> Matrix:
    """All folds at once. scikit-learn finds the same weights, but is too slow for thousands of fits."""
    (folds, classes, terms), labels = weights.shape, truth * counted

    def evaluated(trial: Matrix) -> tuple[float, Matrix]:
        logs = _log_probabilities(trial, design)
        return (trial**2 @ ridge).sum() / 2 - np.vdot(labels, logs), np.exp(logs)

    ridges = np.diag(np.tile(ridge, classes))
    loss, probabilities = evaluated(weights)
    for _ in range(_MOST_STEPS):
        expected = probabilities * counted
        gradient = (expected - labels) @ design.T + ridge * weights
        covariances = expected[:, None] * (np.eye(classes)[:, :, None] - probabilities[:, :, None])
        blocks = (covariances.reshape(-1, len(products)) @ products).reshape(
            -1, classes, classes, terms, terms
        )
        hessians = blocks.swapaxes(2, 3).reshape(folds, *ridges.shape) + ridges
        step = np.linalg.solve(hessians, gradient.reshape(folds, -1, 1)).reshape(weights.shape)
        if np.vdot(step, gradient) < _LEAST_GAIN * counted.size:
            return weights - step
        while (reached := evaluated(weights - step))[0] > loss:
            step /= 2
        weights, (loss, probabilities) = weights - step, reached
    return weights


def _log_probabilities(weights: Matrix, design: Matrix) -> Matrix:
    """By fold, class and row. SciPy's `log_softmax` spends longer on its checks than on so small a sum."""
    scores = weights @ design
    scores -= scores.max(axis=1, keepdims=True)
    return scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))
