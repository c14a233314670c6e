"""A Gaussian over rows of numbers, with a limit on the distance from its mean."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

_SHRINKAGE = 0.05


@dataclass(frozen=True)
class Gaussian:
    """Plain lists, as they are stored.

    Attributes:
        limit: The greatest squared Mahalanobis distance from the mean.
    """

    mean: list[float]
    whitening: list[list[float]]
    limit: float = float("inf")

    @classmethod
    def fit(cls, rows: NDArray[Any], units: NDArray[Any] | float = 1.0) -> Gaussian:
        """The covariance shrinks towards a sphere, with each column measured in its `units`."""
        mean = rows.mean(axis=0, dtype=np.float64)
        scaled = (rows - mean) / units
        covariance = scaled.T @ scaled / len(rows)
        # More, where there are few rows for each column.
        floor = (_SHRINKAGE + len(mean) / len(rows)) * covariance.diagonal().mean() + 1e-6
        whitening = np.linalg.inv(np.linalg.cholesky(covariance + floor * np.eye(len(mean)))) / units
        return cls(mean.round(5).tolist(), np.triu(whitening.T.round(4)).tolist())

    def limited(self, limit: float) -> Gaussian:
        return replace(self, limit=round(limit, 3))

    def distances(self, rows: NDArray[Any]) -> NDArray[np.float64]:
        return (((rows - self.mean) @ np.array(self.whitening)) ** 2).sum(axis=1)

    def beyond(self, rows: NDArray[Any]) -> NDArray[np.bool_]:
        return self.distances(rows) > self.limit
