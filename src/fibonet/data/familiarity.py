"""Whether an image is like the training scans, by its appearance and by the contrast of its tissues.

It needs no model, so every method, and an exported file, marks the same inputs.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fibonet.data.preprocessing import Pixels
from fibonet.data.traits import APPEARANCE_TRAITS, CONTRAST_TRAITS, appearance_traits, contrast_traits
from fibonet.errors import FibonetError

_SHRINKAGE = 0.05
# Stored with every model. Whatever changes a trait, or how it is judged, needs a new version beside the old.
VERSION = 2
# Or one pixel would decide, in a trait that the training scans hardly vary in.
_LEAST_SPREAD = 0.01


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


class Limit(NamedTuple):
    """A multiple of a quantile. A validation set has few patients, and shows less spread than new ones."""

    quantile: float
    margin: float

    def on(self, distances: Callable[[NDArray[Any]], NDArray[Any]], *parts: NDArray[Any]) -> float:
        # The highest, as a small validation set can lie nearer to the mean than the training scans do.
        quantiles = (np.quantile(distances(rows), self.quantile, method="higher") for rows in parts)
        return self.margin * float(max(quantiles))


# Appearance has only to catch what is no scan, which leaves nearly all of the 5% false alarms to contrast.
APPEARANCE_LIMIT = Limit(0.99, 1.5)
# One odd patient can fill the top 5% of a validation set, so a lower quantile is steadier.
CONTRAST_LIMIT = Limit(0.9, 1.35)


@dataclass(frozen=True)
class Familiarity:
    """Two Gaussians over the `traits` of the training scans, as plain values.

    Attributes:
        mean: With `whitening` and `limit`, the Gaussian over the appearance.
        least_smoothness: For noise and blanks, whose layout is average and so can lie near the mean.
        version: Version 1 stored no number, and judges by the appearance alone.
        contrast: The fields of the Gaussian over the contrast.
    """

    mean: list[float]
    whitening: list[list[float]]
    limit: float
    least_smoothness: float
    version: int = 1
    contrast: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        if self.version > VERSION:
            raise FibonetError(f"Familiarity version {self.version} is unknown. Upgrade fibonet.")

    @classmethod
    def fit(cls, training: Iterable[Pixels], validation: Iterable[Pixels]) -> Familiarity:
        return cls.of_traits(*(np.stack([*map(traits, images)]) for images in (training, validation)))

    @classmethod
    def of_traits(cls, training: NDArray[Any], validation: NDArray[Any]) -> Familiarity:
        appearances, contrasts = zip(split_traits(training), split_traits(validation), strict=True)
        appearance = Gaussian.fit(appearances[0])
        contrast = Gaussian.fit(contrasts[0], spreads(contrasts[0]))
        return cls(
            **vars(appearance.limited(APPEARANCE_LIMIT.on(appearance.distances, *appearances))),
            least_smoothness=round(float(np.median(appearances[1][:, -1])) / 2, 3),
            version=VERSION,
            contrast=vars(contrast.limited(CONTRAST_LIMIT.on(contrast.distances, *contrasts))),
        )

    def unfamiliar(self, rows: NDArray[Any]) -> NDArray[np.bool_]:
        """For rows of `traits`."""
        appearance, contrast = split_traits(rows)
        marked = Gaussian(self.mean, self.whitening, self.limit).beyond(appearance)
        marked |= appearance[:, -1] <= self.least_smoothness
        return marked | Gaussian(**self.contrast).beyond(contrast) if self.contrast else marked


def traits(image: Pixels) -> NDArray[np.float32]:
    """All that any version judges by."""
    return np.concatenate([appearance_traits(image), contrast_traits(image)])


def split_traits(rows: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The appearance and the contrast."""
    rows = rows.reshape(-1, APPEARANCE_TRAITS + CONTRAST_TRAITS)
    return rows[:, :APPEARANCE_TRAITS], rows[:, APPEARANCE_TRAITS:]


def spreads(rows: NDArray[Any]) -> NDArray[Any]:
    return np.hypot(rows.std(axis=0), _LEAST_SPREAD)
