"""EL-APMC: linear discriminants on random halves and subspaces, fused by a mean that is itself fitted."""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_expit, log_softmax, softmax
from sklearn.utils import check_random_state

from fibonet.data.grouping.similarity import Indices
from fibonet.ensembles.base import Matrix, ScoringClassifier, row_blocks

__all__ = ["ELAPMC"]

# Without a floor, one certain member would decide any mean with an exponent of 0 or less.
_LEAST = 1e-12
_NEARLY_ZERO = 1e-12

# f is exp(exponent × g(p)). Each entry leads from log p to g, and back.
SCALES: dict[str, tuple[Callable[[Matrix], Matrix], Callable[[Matrix], Matrix]]] = {
    "power": (np.asarray, np.asarray),
    "exponential": (np.exp, lambda values: np.log(values.clip(min=_LEAST))),
    "odds": (lambda logs: logs - np.log(-np.expm1(logs.clip(max=-_LEAST))), log_expit),
}
# Nearest to the arithmetic mean first, as the first of equals is kept.
_EXPONENTS = (1, 0.5, 2, 0, 4, -0.5, -1, 8, -2, 16, -4, -8, -16, np.inf, -np.inf)
_RIDGE = 1e-6


def fused(log_probabilities: Matrix, weights: Matrix, f: str, exponent: float) -> Matrix:
    """The logarithm of the mean over axis 1 of (rows, members, classes), with `weights` (rows, members)."""
    there, back = SCALES[f]
    values = there(log_probabilities.clip(min=np.log(_LEAST)))
    shares = (weights / weights.sum(axis=1, keepdims=True))[:, :, None]
    if abs(exponent) < _NEARLY_ZERO:
        return back((shares * values).sum(axis=1))
    sign = np.sign(exponent)
    values = np.where(shares > 0, sign * values, -np.inf)
    # Measured from the extreme, no power overflows; and expm1 keeps the digits of a small exponent.
    extreme = values.max(axis=1)
    if np.isinf(exponent):
        return back(sign * extreme)
    with np.errstate(over="ignore"):
        shortfall = (shares * np.expm1(abs(exponent) * (values - extreme[:, None]))).sum(axis=1)
    return back(sign * extreme + np.log1p(shortfall) / exponent)


class ELAPMC(ScoringClassifier):
    """The exponent and, for two classes, the threshold minimise the out-of-bag error.

    Args:
        n_estimators: Linear discriminants.
        max_features: Features of each. By default the square root of their number.
        in_bag: Share of each class that each learns from. The rest gives its weight.
        exponent: Of the power mean, infinities too (.inf in YAML). By default it is searched for.
        mean: `power`, or `f_mean` to search the exponential and odds means too.
        random_state: Seed of the halves and subspaces.
    """

    def __init__(
        self,
        n_estimators: int = 100,
        max_features: int | None = None,
        in_bag: float = 0.5,
        exponent: float | None = None,
        mean: str = "power",
        random_state: Any = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.in_bag = in_bag
        self.exponent = exponent
        self.mean = mean
        self.random_state = random_state

    def predict_proba(self, X: ArrayLike) -> Matrix:
        return softmax(self._checked_scores(X), axis=1)

    def check(self) -> None:
        if self.n_estimators < 1 or (self.max_features is not None and self.max_features < 1):
            raise ValueError("n_estimators and max_features must be above 0.")
        if not 0 < self.in_bag < 1 or self.mean not in ("power", "f_mean") or np.isnan(self.exponent or 0):
            raise ValueError(
                "in_bag must lie between 0 and 1, mean be power or f_mean, and exponent a number."
            )
        check_random_state(self.random_state)

    def _fit(self, features: Matrix, targets: Indices) -> None:
        self.check()
        self.mean_, deviation = (
            features.mean(axis=0, dtype=np.float64),
            features.std(axis=0, dtype=np.float64),
        )
        # A constant feature has a deviation of rounding errors, which must not be scaled up.
        self.scale_ = np.where(np.ptp(features, axis=0) > 0, deviation, np.inf)
        scaled, generator = (features - self.mean_) / self.scale_, check_random_state(self.random_state)
        width = min(self.max_features or round(features.shape[1] ** 0.5), features.shape[1])
        self.subspaces_ = np.stack(
            [generator.permutation(features.shape[1])[:width] for _ in range(self.n_estimators)]
        )
        out_of_bag = np.ones((len(targets), self.n_estimators), bool)
        for rows in (np.flatnonzero(targets == number) for number in range(len(self.classes_))):
            drawn = generator.rand(len(rows), self.n_estimators).argsort(axis=0)
            out_of_bag[rows] = drawn >= max(1, round(self.in_bag * len(rows)))
        bags = np.nonzero(~out_of_bag.T)[1].reshape(self.n_estimators, -1)
        members = [
            _discriminants(scaled[bags[some, :, None], self.subspaces_[some, None]], targets[bags[some]])
            for some in row_blocks(self.n_estimators, 8 * bags.shape[1] * max(width, len(self.classes_)))
        ]
        self.coef_, self.intercept_ = map(np.concatenate, zip(*members, strict=True))

        blocks = list(self._blocks(len(targets)))
        right = np.concatenate(
            [self._members(features[rows]).argmax(axis=2) == targets[rows, None] for rows in blocks]
        )
        self.weights_ = ((right & out_of_bag).sum(axis=0) / out_of_bag.sum(axis=0).clip(min=1)).clip(min=1e-6)
        self._fit_mean(features, targets, out_of_bag)

    def _fit_mean(self, features: Matrix, targets: Indices, out_of_bag: Matrix) -> None:
        scales = list(SCALES) if self.mean == "f_mean" else ["power"]
        choices = list(product(scales, _EXPONENTS if self.exponent is None else [self.exponent]))
        # A row that every member learnt from, such as a class's only one, is judged by them all.
        weights = self.weights_ * (out_of_bag | ~out_of_bag.any(axis=1, keepdims=True))
        scores = np.empty((len(choices), len(targets), len(self.classes_)))
        for rows in self._blocks(len(targets)):
            members, block_weights = self._members(features[rows]), np.asfortranarray(weights[rows])
            scores[:, rows] = [fused(members, block_weights, *choice) for choice in choices]
        outcomes = [_best_threshold(fused_scores, targets) for fused_scores in scores]
        best = int(np.argmin([errors for errors, _ in outcomes]))
        self.f_, self.exponent_ = choices[best][0], float(choices[best][1])
        self.oob_error_, self.threshold_ = outcomes[best][0] / len(targets), outcomes[best][1]

    def _scores(self, features: Matrix) -> Matrix:
        blocks = (self._members(features[rows]) for rows in self._blocks(len(features)))
        scores = np.concatenate(
            [fused(members, self.weights_[None], self.f_, self.exponent_) for members in blocks]
        )
        scores[:, 0] += self.threshold_
        return scores

    def _members(self, features: Matrix) -> Matrix:
        """Log probabilities by row, member and class."""
        seen = ((features - self.mean_) / self.scale_).T[self.subspaces_].swapaxes(1, 2)
        scores = (seen @ self.coef_).swapaxes(0, 1) + self.intercept_
        # With the few classes outermost in memory, sums over either axis run along whole rows.
        return log_softmax(np.asfortranarray(scores), axis=2)

    def _blocks(self, rows: int) -> Any:
        return row_blocks(rows, 8 * self.n_estimators * max(self.coef_.shape[1:]))


def _discriminants(features: Matrix, targets: Indices) -> tuple[Matrix, Matrix]:
    """Coefficients and intercepts for each of a stack of tables."""
    members = np.eye(targets.max() + 1)[targets]
    counts, rows = members.sum(axis=-2), targets.shape[-1]
    means = members.mT @ features / counts[..., None]
    residuals = features - members @ means
    covariance = residuals.mT @ residuals / max(1, rows - counts.shape[-1])
    coefficients = np.linalg.solve(covariance + _RIDGE * np.eye(features.shape[-1]), means.mT)
    return coefficients, np.log(counts / rows) - (means.mT * coefficients).sum(axis=-2) / 2


def _best_threshold(scores: Matrix, targets: Indices) -> tuple[int, float]:
    """The fewest errors, and the threshold on the second class's lead that gives them, nearest to 0."""
    if scores.shape[1] > 2:
        return int((scores.argmax(axis=1) != targets).sum()), 0.0
    leads = scores[:, 1] - scores[:, 0]
    levels = np.unique(leads)
    thresholds = np.concatenate([[0, levels[0] - 1, levels[-1] + 1], (levels[1:] + levels[:-1]) / 2])
    below = [np.searchsorted(np.sort(leads[targets == number]), thresholds, "right") for number in (0, 1)]
    errors = (targets == 0).sum() - below[0] + below[1]
    best = np.lexsort((np.abs(thresholds), errors))[0]
    return int(errors[best]), float(thresholds[best])
