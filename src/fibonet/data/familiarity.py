"""Whether an image is like the training scans, by its appearance and by the contrast of its tissues.

It needs no model, so every method, and an exported file, marks the same inputs.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fibonet.data.channels import as_grey
from fibonet.data.preprocessing import Pixels
from fibonet.errors import FibonetError

# Stored with every model. Whatever changes a trait, or how it is judged, needs a new version beside the old.
VERSION = 2
_SHRINKAGE = 0.05
# Or one pixel would decide, in a trait that the training scans hardly vary in.
_LEAST_SPREAD = 0.01

_APPEARANCE_SIDE, _CELLS, _LEVELS = 32, 6, 8
APPEARANCE_TRAITS = 2 * _CELLS**2 + _LEVELS + 1

# One size for all, so that the blur spans the same part of a head. At 64, vessels and sulci are lost.
_CONTRAST_SIDE = 96
_BACKGROUND = 30
# Where the zones start, as shares of the greatest depth: roughly scalp, skull, outer and inner brain.
_DEPTHS = (0.0, 0.18, 0.35, 0.6)
_FIRST_BRAIN_ZONE = 3
_QUANTILES = np.array([0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98])
# Both as shares of the brain's median: a pixel's surroundings, and how far it stands out from them.
_SURROUNDINGS = (0.6, 0.85, 1.05, 1.3)
_DETAILS = (-0.2, -0.07, -0.02, 0.02, 0.07, 0.2)
# Keeps the shares in bounds where the middle of a slice is black.
_LEAST_BRAIN = 5
# Row n is the depth along a row whose first n pixels, or last, are outside the head.
_RISING = np.maximum(np.arange(1, _CONTRAST_SIDE + 1) - np.arange(_CONTRAST_SIDE + 1)[:, None], 0).astype(
    np.float32
)
_FALLING = _RISING[:, ::-1].copy()
ZONE_TRAITS = len(_DEPTHS) * len(_QUANTILES)
_DETAIL_TRAITS = (len(_SURROUNDINGS) + 1) * (len(_DETAILS) + 1)
CONTRAST_TRAITS = ZONE_TRAITS + _DETAIL_TRAITS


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

    def are_noise(self, rows: NDArray[Any]) -> NDArray[np.bool_]:
        """For rows of `traits`: whether neighbouring pixels are too unlike for a scan."""
        return split_traits(rows)[0][:, -1] <= self.least_smoothness

    def unfamiliar(self, rows: NDArray[Any]) -> NDArray[np.bool_]:
        """For rows of `traits`."""
        appearance, contrast = split_traits(rows)
        marked = Gaussian(self.mean, self.whitening, self.limit).beyond(appearance)
        marked |= self.are_noise(rows)
        return marked | Gaussian(**self.contrast).beyond(contrast) if self.contrast else marked


def traits(image: Pixels) -> NDArray[np.float32]:
    """All that any version judges by."""
    grey = as_grey(image)
    return np.concatenate([_appearance_traits(grey), _contrast_traits(grey)])


def split_traits(rows: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The appearance and the contrast."""
    rows = rows.reshape(-1, APPEARANCE_TRAITS + CONTRAST_TRAITS)
    return rows[:, :APPEARANCE_TRAITS], rows[:, APPEARANCE_TRAITS:]


def spreads(rows: NDArray[Any]) -> NDArray[Any]:
    return np.hypot(rows.std(axis=0), _LEAST_SPREAD)


def _appearance_traits(image: Pixels) -> NDArray[np.float32]:
    """The last is the smoothness."""
    small = (
        Image.fromarray(image).convert("F").resize((_APPEARANCE_SIDE, _APPEARANCE_SIDE), Image.Resampling.BOX)
    )
    pixels = np.asarray(small) / 255
    layout = np.asarray(small.resize((_CELLS, _CELLS), Image.Resampling.BOX)).ravel() / 255
    levels = np.bincount(image.ravel() >> 5, minlength=_LEVELS) / image.size
    steps = np.abs(np.diff(pixels, axis=0))[:, 1:] + np.abs(np.diff(pixels, axis=1))[1:]
    texture = np.asarray(Image.fromarray(steps).resize((_CELLS, _CELLS), Image.Resampling.BOX)).ravel()
    centred = pixels - pixels.mean()
    # The correlation of neighbouring pixels.
    smoothness = (centred[1:] * centred[:-1]).mean() / max(centred.var(), 1e-6)
    return np.concatenate([layout, np.sqrt(levels), np.sqrt(texture), [smoothness]], dtype=np.float32)


def _contrast_traits(image: Pixels) -> NDArray[np.float32]:
    """The grey levels of each zone of depth, and then the brain's bright and dark details."""
    if image.shape != (_CONTRAST_SIDE, _CONTRAST_SIDE):
        image = np.asarray(
            Image.fromarray(image).resize((_CONTRAST_SIDE, _CONTRAST_SIDE), Image.Resampling.BILINEAR)
        )
    blurred = _blurred(image)
    zones = _binned(_depth(blurred > _BACKGROUND), _DEPTHS)
    counts = np.bincount((zones.astype(np.uint16) << 8 | image).ravel(), minlength=256 * (len(_DEPTHS) + 1))
    below = counts.reshape(-1, 256).cumsum(axis=1)
    levels = [row.searchsorted(_QUANTILES * row[-1]) for row in below[1:]]

    in_brain = below[_FIRST_BRAIN_ZONE:].sum(axis=0)
    median = int(in_brain.searchsorted(in_brain[-1] / 2)) + _LEAST_BRAIN
    brain = zones >= _FIRST_BRAIN_ZONE
    surroundings, pixels = blurred[brain] / median, image[brain] / np.float32(median)
    kinds = _binned(surroundings, _SURROUNDINGS) * (len(_DETAILS) + 1)
    kinds += _binned(pixels - surroundings, _DETAILS)
    details = np.bincount(kinds, minlength=_DETAIL_TRAITS) / max(len(kinds), 1)
    # Roots, which vary about as much for small values as for large ones.
    return np.sqrt(np.concatenate([np.ravel(levels) / 255, details], dtype=np.float32))


def _blurred(image: Pixels) -> NDArray[np.floating]:
    """Sums of 5 and of 3 each way: near a Gaussian of 1.6 pixels, exact in 16 bits, and with no threads."""
    sums = np.zeros((_CONTRAST_SIDE + 6, _CONTRAST_SIDE + 6), np.uint16)
    sums[3:-3, 3:-3] = image
    for _ in range(2):
        sums = sums[:-4] + sums[1:-3] + sums[2:-2] + sums[3:-1] + sums[4:]
        sums = np.ascontiguousarray((sums[:-2] + sums[1:-1] + sums[2:]).T)
    return sums / np.float32(15 * 15)


def _depth(head: NDArray[np.bool_]) -> NDArray[np.float32]:
    """From 0 outside the head to 1 at its middle. Dark parts within its outline count as head."""
    across, down = _depth_in_rows(head), _depth_in_rows(head.T).T
    # The distance to the line through the nearest edges of the row and of the column.
    depth = across * down / np.sqrt(across**2 + down**2 + 1e-6)
    return depth / max(depth.max(), 1e-6)


def _depth_in_rows(head: NDArray[np.bool_]) -> NDArray[np.float32]:
    before = np.where(head.any(axis=1), head.argmax(axis=1), _CONTRAST_SIDE)
    after = head[:, ::-1].argmax(axis=1)
    return np.minimum(_RISING[before], _FALLING[after])


def _binned(values: NDArray[np.floating], edges: tuple[float, ...]) -> NDArray[np.uint8]:
    """How many edges each value exceeds. For so few, this is several times as fast as `np.digitize`."""
    bins = np.zeros(values.shape, np.uint8)
    for edge in edges:
        bins += (values > edge).view(np.uint8)
    return bins
