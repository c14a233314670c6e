"""The leading singular vectors that hold a share of the energy."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from fibonet.ensembles.base import Matrix, row_blocks

__all__ = ["EnergySVD"]

_TYPES = [np.float64, np.float32, np.uint8]


class EnergySVD(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """The data is not centred. `energy` is the share of the squared singular values to keep."""

    def __init__(self, energy: float = 0.99) -> None:
        self.energy = energy

    def fit(self, X: ArrayLike, y: Any = None) -> EnergySVD:
        if not 0 < self.energy <= 1:
            raise ValueError("energy must be above 0, and at most 1.")
        rows = _floats(validate_data(self, X, dtype=_TYPES))
        # The smaller Gram matrix has the same spectrum, and is far quicker than an SVD of the data.
        wide = len(rows) < rows.shape[1]
        energies, vectors = linalg.eigh(
            rows @ rows.T if wide else rows.T @ rows, driver="evd", overwrite_a=True
        )
        energies, vectors = energies[::-1].astype(np.float64).clip(min=0), vectors[:, ::-1]
        rank = (energies > energies[0] * np.finfo(rows.dtype).eps * 10).sum()
        count = max(1, min(rank, int(np.searchsorted(energies.cumsum(), self.energy * energies.sum())) + 1))
        components = vectors[:, :count].T @ rows if wide else vectors[:, :count].T.copy()
        self.components_ = components / np.linalg.norm(components, axis=1, keepdims=True).clip(min=1e-30)
        self.singular_values_, self._n_features_out = np.sqrt(energies[:count]), count
        return self

    def transform(self, X: ArrayLike) -> Matrix:
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=_TYPES, reset=False)
        return np.concatenate(
            [_floats(rows[block]) @ self.components_.T for block in row_blocks(*rows.shape)]
        )


def _floats(rows: Matrix) -> Matrix:
    # Sums of products of small whole numbers, such as region maps, are exact in float32.
    return rows.astype(np.float32) if rows.dtype == np.uint8 else rows
