"""From scans to region maps, as scikit-learn transformers. A row is a flattened 8-bit image."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import validate_data

from fibonet.data.preprocessing import Pixels, Preprocessing
from fibonet.features.extractor import Extractor
from fibonet.features.thresholds import exact_cuts, region_scores, spider_cuts
from fibonet.readers.reading import map_ahead, usable_cores

__all__ = ["Foreground", "TsallisRegions"]

# Part of the cache key. Whatever changes a region map needs a new version.
VERSION = 1
_BACKGROUND = 0.05 * 255
_IMAGES_A_TASK = 64
_MOST_REGIONS = 32
_LARGEST_Q = 10


class _PerImage(TransformerMixin, BaseEstimator):
    """Nothing is fitted: each row's result comes from that row alone."""

    def fit(self, X: ArrayLike, y: Any = None) -> Any:
        validate_data(self, X)
        return self

    def _images(self, X: ArrayLike) -> Pixels:
        rows = validate_data(self, X, reset=False)
        return rows if rows.dtype == np.uint8 else np.rint(rows.clip(0, 255)).astype(np.uint8)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit, tags.transformer_tags.preserves_dtype = False, []
        return tags


class Foreground(_PerImage):
    """Keeps the largest bright component of a square image, with its holes, and averages 2 × 2 pixels."""

    def transform(self, X: ArrayLike) -> Pixels:
        rows = self._images(X)
        side = round(rows.shape[1] ** 0.5)
        if side**2 != rows.shape[1] or side < 2:
            raise ValueError(f"A row of {rows.shape[1]} pixels is not a square image.")
        return np.stack([_foreground(row.reshape(side, side)).ravel() for row in rows])


class TsallisRegions(_PerImage):
    """Gives each pixel its region's number, from 1. An image with fewer grey levels has a region for each."""

    def __init__(
        self,
        regions: int = 5,
        q: float = 0.8,
        solver: str = "exact",
        spiders: int = 40,
        iterations: int = 200,
        seed: int = 0,
    ) -> None:
        self.regions = regions
        self.q = q
        self.solver = solver
        self.spiders = spiders
        self.iterations = iterations
        self.seed = seed

    def transform(self, X: ArrayLike) -> Pixels:
        images = self._images(X)
        lookups = (1 + (np.arange(256)[:, None] >= self.thresholds(images)[:, None, :]).sum(axis=2)).astype(
            np.uint8
        )
        return np.stack([lookup.take(image) for lookup, image in zip(lookups, images, strict=True)])

    def thresholds(self, X: ArrayLike) -> NDArray[np.intp]:
        """For each image, the lowest grey level of each region but the first; 256 for an empty one."""
        self.check()
        images = self._images(X)
        tasks = (images[start : start + _IMAGES_A_TASK] for start in range(0, len(images), _IMAGES_A_TASK))
        return np.concatenate(list(map_ahead(self._thresholds, tasks, usable_cores())))

    def check(self) -> None:
        if not (2 <= self.regions <= _MOST_REGIONS and 0 < self.q <= _LARGEST_Q):
            raise ValueError(
                f"regions must be from 2 to {_MOST_REGIONS}, and q above 0 and at most {_LARGEST_Q}"
            )
        if self.solver not in ("exact", "spiders") or not 2 <= self.spiders <= 500 or self.iterations < 1:
            raise ValueError("solver must be exact or spiders, with 2 to 500 spiders and 1 iteration or more")

    def _thresholds(self, images: Pixels) -> NDArray[np.intp]:
        counts = np.stack([np.bincount(image, minlength=256) for image in images])
        rich = np.flatnonzero((counts > 0).sum(axis=1) > self.regions)
        tables = (region_scores(histogram[histogram > 0], self.q) for histogram in counts[rich])
        cuts = np.tile(np.arange(1, self.regions), (len(images), 1))
        if len(rich) and self.solver == "exact":
            cuts[rich] = [exact_cuts(table, self.regions) for table in tables]
        elif len(rich):
            cuts[rich] = spider_cuts(list(tables), self.regions, self.spiders, self.iterations, self.seed)
        levels = (np.append(np.flatnonzero(histogram), [256] * self.regions) for histogram in counts)
        return np.stack([present[places] for present, places in zip(levels, cuts, strict=True)])


class RegionExtractor(Extractor):
    name = "regions"

    def __init__(self, regions: TsallisRegions, preprocessing: Preprocessing) -> None:
        self.regions, self.preprocessing = regions, preprocessing
        self.batch_size = 2 * _IMAGES_A_TASK * min(usable_cores(), 8)
        settings = hashlib.sha256(json.dumps(regions.get_params(), sort_keys=True).encode()).hexdigest()[:24]
        self.key = f"{settings}-{preprocessing.key}-r{VERSION}"

    def embed(self, images: Pixels) -> Any:
        """The region maps of a scan's sequences follow each other."""
        planes = images if images.ndim == 3 else np.moveaxis(images, 3, 1)
        rows = planes.reshape(-1, self.preprocessing.size**2)
        return self.regions.transform(Foreground().transform(rows)).reshape(len(images), -1)

    def save(self, folder: Path) -> dict[str, Any]:
        return {
            "kind": "regions",
            "settings": self.regions.get_params(),
            "preprocessing": asdict(self.preprocessing),
        }

    @classmethod
    def load(cls, plain: dict[str, Any]) -> RegionExtractor:
        return cls(TsallisRegions(**plain["settings"]), Preprocessing(**plain["preprocessing"]))


def _foreground(image: Pixels) -> Pixels:
    import cv2

    count, components, sizes, _ = cv2.connectedComponentsWithStats((image > _BACKGROUND).view(np.uint8))
    kept = np.zeros_like(image)
    if count > 1:
        largest = (components == 1 + sizes[1:, cv2.CC_STAT_AREA].argmax()).view(np.uint8)
        outline, _ = cv2.findContours(largest, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
        cv2.drawContours(kept, outline, -1, (1,), cv2.FILLED)
    even = len(image) // 2 * 2
    pixels = (image * kept)[:even, :even].astype(np.uint16)
    return ((pixels[::2, ::2] + pixels[::2, 1::2] + pixels[1::2, ::2] + pixels[1::2, 1::2] + 2) // 4).astype(
        np.uint8
    )
