"""Whether an image is like the training scans, by its layout, its grey levels and its texture.

It needs no model, so every method, and an exported file, marks the same inputs.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fibonet.data.preprocessing import Pixels

_SIDE, _CELLS, _LEVELS = 32, 6, 8
_SHRINKAGE = 0.05
_QUANTILE = 0.99
# The images of a group are not independent, so a validation set shows less spread than new patients will.
_MARGIN = 1.25


@dataclass(frozen=True)
class Familiarity:
    """A Gaussian over the `traits` of the training scans.

    Attributes:
        limit: The greatest squared distance from its mean.
        least_smoothness: For noise and blanks, whose layout is average and so can lie near the mean.
    """

    mean: list[float]
    whitening: list[list[float]]
    limit: float
    least_smoothness: float

    @classmethod
    def fit(cls, training: Iterable[Pixels], validation: Iterable[Pixels]) -> Familiarity:
        known = np.stack([traits(image) for image in training])
        mean = known.mean(axis=0)
        covariance = (known - mean).T @ (known - mean) / len(known)
        # More, where there are few scans for each trait.
        floor = (_SHRINKAGE + len(mean) / len(known)) * covariance.diagonal().mean() + 1e-6
        whitening = np.linalg.inv(np.linalg.cholesky(covariance + floor * np.eye(len(mean)))).T
        fitted = cls(mean.round(5).tolist(), whitening.round(4).tolist(), 0.0, 0.0)
        # A small validation set can lie nearer to the mean than the training scans do.
        sets = np.stack([traits(image) for image in validation]), known
        limit = _MARGIN * max(np.quantile(fitted.distances(own), _QUANTILE, method="higher") for own in sets)
        return cls(
            fitted.mean,
            fitted.whitening,
            round(float(limit), 3),
            round(float(np.median(sets[0][:, -1])) / 2, 3),
        )

    def distances(self, rows: NDArray[Any]) -> NDArray[np.float64]:
        return (((rows - self.mean) @ np.array(self.whitening)) ** 2).sum(axis=1)

    def unfamiliar(self, rows: NDArray[Any]) -> NDArray[np.bool_]:
        """For rows of `traits`."""
        rows = rows.reshape(-1, len(self.mean))
        return (self.distances(rows) > self.limit) | (rows[:, -1] <= self.least_smoothness)


def traits(image: Pixels) -> NDArray[np.float32]:
    small = Image.fromarray(image).convert("F").resize((_SIDE, _SIDE), Image.Resampling.BOX)
    pixels = np.asarray(small) / 255
    layout = np.asarray(small.resize((_CELLS, _CELLS), Image.Resampling.BOX)).ravel() / 255
    levels = np.bincount(image.ravel() >> 5, minlength=_LEVELS) / image.size
    steps = np.abs(np.diff(pixels, axis=0))[:, 1:] + np.abs(np.diff(pixels, axis=1))[1:]
    texture = np.asarray(Image.fromarray(steps).resize((_CELLS, _CELLS), Image.Resampling.BOX)).ravel()
    centred = pixels - pixels.mean()
    # The correlation of neighbouring pixels.
    smoothness = (centred[1:] * centred[:-1]).mean() / max(centred.var(), 1e-6)
    return np.concatenate([layout, np.sqrt(levels), np.sqrt(texture), [smoothness]], dtype=np.float32)
