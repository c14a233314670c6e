"""The 21 classifiers of Table 2 in EL-APMC's paper, as the nearest equivalents of MATLAB's presets."""

from typing import Any

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from fibonet.data.grouping.similarity import Indices
from fibonet.ensembles.base import Matrix, ScoringClassifier, row_blocks
from fibonet.grading.bagging import Forest, SubspaceDiscriminant, SubspaceNeighbour

_NEIGHBOURS = 10
# Terms this far below the largest add nothing to a sum, and their exponentials are slow to underflow.
_LEAST_EXPONENT = -50.0


def rivals(features: int, rows: int, seed: int) -> dict[str, Any]:
    """All but the `BOOSTED_RIVALS`, for so many standardised features and training rows."""
    neighbours = min(_NEIGHBOURS, rows)

    def gaussian_svm(scale: float) -> SVC:
        # MATLAB divides the features by the kernel scale, here a multiple of the root of their number.
        return SVC(gamma=1 / (scale**2 * features))

    def polynomial_svm(degree: int) -> SVC:
        return SVC(kernel="poly", degree=degree, gamma="auto", coef0=1)

    return {
        "Logistic regression": LogisticRegression(alpha=0, max_iter=1000),
        "Linear SVM": SVC(kernel="linear"),
        "Bagged trees": Forest(random_state=seed),
        "Subspace discriminant": SubspaceDiscriminant(random_state=seed),
        "Linear discriminant": LinearDiscriminantAnalysis("lsqr"),
        "Medium Gaussian SVM": gaussian_svm(1),
        "Quadratic SVM": polynomial_svm(2),
        "Coarse Gaussian SVM": gaussian_svm(4),
        "Weighted KNN": KNeighborsClassifier(neighbours, weights=_squared_inverse),
        "Gaussian naive Bayes": GaussianNB(),
        "Subspace KNN": SubspaceNeighbour(random_state=seed),
        "Medium KNN": KNeighborsClassifier(neighbours),
        "Cubic KNN": KNeighborsClassifier(neighbours, p=3),
        "Decision tree": DecisionTreeClassifier(max_leaf_nodes=5, random_state=seed),
        "Kernel naive Bayes": KernelNB(),
        "Cubic SVM": polynomial_svm(3),
        "Fine KNN": KNeighborsClassifier(1),
        "Cosine KNN": KNeighborsClassifier(neighbours, metric="cosine"),
        "Fine Gaussian SVM": gaussian_svm(1 / 4),
    }


class KernelNB(ScoringClassifier):
    """Naive Bayes with a Gaussian kernel density for each class and feature, at Silverman's bandwidth."""

    def _fit(self, features: Matrix, targets: Indices) -> None:
        self.samples_ = [features[targets == number] for number in range(len(self.classes_))]
        # For a class in which a feature is constant.
        least = np.where(np.ptp(features, axis=0) > 0, features.std(axis=0) / 20, 1.0)
        self.bandwidths_ = [
            np.maximum(rows.std(axis=0) * (0.75 * len(rows)) ** -0.2, least) for rows in self.samples_
        ]

    def _scores(self, features: Matrix) -> Matrix:
        scores = np.empty((len(features), len(self.classes_)))
        for number, (samples, widths) in enumerate(zip(self.samples_, self.bandwidths_, strict=True)):
            sums = sum(map(_log_kernel_sums, (features / widths).T, (samples / widths).T, strict=True))
            scores[:, number] = sums - np.log(widths * len(samples)).sum() + np.log(len(samples))
        return scores


def _log_kernel_sums(points: Matrix, centres: Matrix) -> Matrix:
    """In place, as SciPy's `logsumexp` takes several times as long."""
    sums = np.empty(len(points))
    for rows in row_blocks(len(points), len(centres)):
        terms = np.subtract.outer(points[rows], centres)
        terms *= terms
        nearest = terms.min(axis=1)
        terms -= nearest[:, None]
        terms *= -0.5
        np.exp(terms.clip(min=_LEAST_EXPONENT, out=terms), out=terms)
        sums[rows] = np.log(terms.sum(axis=1)) - nearest / 2
    return sums


def _squared_inverse(distances: Matrix) -> Matrix:
    return 1 / (distances**2).clip(min=1e-24)
