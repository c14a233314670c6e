"""A support vector machine whose kernel comes from one matrix product, where libsvm would loop over pairs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.svm import SVC

from fibonet.data.grouping.similarity import Indices
from fibonet.ensembles.base import Matrix, ScoringClassifier, row_blocks, two_sided

# A kernel of so many rows takes 0.8 GB. Beyond them libsvm computes its own, in a bounded cache.
MOST_KERNEL_ROWS = 10_000
_CACHE_MB = 1000


@dataclass(frozen=True)
class Products:
    """Dot products of two sets of rows, and each row's with itself. Those of joined features add up."""

    dots: Matrix
    row_norms: Matrix
    column_norms: Matrix

    @classmethod
    def of(cls, rows: Matrix, columns: Matrix) -> Products:
        first = rows.astype(np.float64)
        second = first if columns is rows else columns.astype(np.float64)
        # libsvm keeps its kernel in float32 too.
        return cls(
            (first @ second.T).astype(np.float32),
            *(np.einsum("ij,ij->i", matrix, matrix) for matrix in (first, second)),
        )

    def __add__(self, other: Products) -> Products:
        return Products(
            *(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True))
        )


@dataclass
class OneAgainstOne:
    """libsvm's one-against-one machines. `starts` divides the support vectors by class."""

    weights: Matrix
    intercepts: Matrix
    starts: Indices

    @classmethod
    def of(cls, solver: SVC) -> OneAgainstOne:
        # With two classes scikit-learn flips the signs.
        sign = -1 if len(solver.classes_) == 2 else 1
        return cls(sign * solver.dual_coef_, sign * solver.intercept_, solver.n_support_.cumsum()[:-1])

    def margins(self, kernel: Matrix) -> Matrix:
        """For a kernel whose columns are the support vectors: the first class's lead in each pair."""
        by_class = zip(np.hsplit(kernel, self.starts), np.hsplit(self.weights, self.starts), strict=True)
        parts = np.stack([columns @ weights.T for columns, weights in by_class], axis=1)
        first, second = np.triu_indices(len(self.starts) + 1, 1)
        return parts[:, first, second - 1] + parts[:, second, first] + self.intercepts

    def scores(self, kernel: Matrix) -> Matrix:
        """Each class's wins."""
        leads, classes = self.margins(kernel), np.eye(len(self.starts) + 1)
        first, second = np.triu_indices(len(classes), 1)
        if len(classes) == 2:
            return two_sided(-leads[:, 0])
        margins = leads @ (classes[first] - classes[second])
        wins = (leads >= 0) @ classes[first] + (leads < 0) @ classes[second]
        # Squeezed to under a third of a win, the margins only break ties.
        return wins + margins / (3 * (np.abs(margins) + 1))


class KernelSVM(ScoringClassifier):
    """scikit-learn's `SVC` with ties broken by confidence. `kernel` is linear, rbf or sigmoid.

    `max_iter` has a limit, because a large C on copies with different labels may never converge.
    """

    def __init__(
        self,
        kernel: str = "rbf",
        C: float = 1.0,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        class_weight: Any = None,
        shrinking: bool = True,
        max_iter: int = 1_000_000,
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.class_weight = class_weight
        self.shrinking = shrinking
        self.max_iter = max_iter

    def gamma_for(self, features: Matrix) -> float:
        if self.gamma in ("scale", "auto"):
            spread = features.var(dtype=np.float64) if self.gamma == "scale" else 1.0
            return 1 / (features.shape[1] * spread) if spread else 1.0
        return float(self.gamma)

    def kernel_of(self, products: Products, gamma: float) -> Matrix:
        kernel = products.dots.astype(np.float64)
        if self.kernel == "rbf":
            kernel *= 2 * gamma
            kernel -= gamma * products.row_norms[:, None]
            kernel -= gamma * products.column_norms
            return np.exp(np.minimum(kernel, 0, out=kernel), out=kernel)
        if self.kernel == "sigmoid":
            kernel *= gamma
            kernel += self.coef0
            return np.tanh(kernel, out=kernel)
        if self.kernel != "linear":
            raise ValueError(f"The kernel must be linear, rbf or sigmoid, not {self.kernel!r}.")
        return kernel

    def solver(self, **options: Any) -> SVC:
        settings = {
            name: getattr(self, name) for name in ("C", "tol", "class_weight", "shrinking", "max_iter")
        }
        return SVC(kernel="precomputed", **settings).set_params(**options)

    def _fit(self, features: Matrix, targets: Indices) -> None:
        self.gamma_ = self.gamma_for(features)
        labels = self.classes_[targets]
        if len(features) > MOST_KERNEL_ROWS:
            solver = self.solver(
                kernel=self.kernel, gamma=self.gamma_, coef0=self.coef0, cache_size=_CACHE_MB
            ).fit(features, labels)
        else:
            solver = self.solver().fit(self.kernel_of(Products.of(features, features), self.gamma_), labels)
        self.support_vectors_ = features[solver.support_]
        # Model files hold the name `duels_`.
        self.duels_, self.n_iter_ = OneAgainstOne.of(solver), solver.n_iter_

    def _scores(self, features: Matrix) -> Matrix:
        blocks = row_blocks(len(features), len(self.support_vectors_) + len(self.classes_) ** 2)
        kernels = (
            self.kernel_of(Products.of(features[rows], self.support_vectors_), self.gamma_) for rows in blocks
        )
        return np.concatenate([self.duels_.scores(kernel) for kernel in kernels])
