"""Whether a heat map is faithful: blanking its hottest region should cost more than blanking another."""

import zlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage, signal

from fibonet.data.manifests.masks import Mask
from fibonet.data.preprocessing import Pixels
from fibonet.explain.blanking import blanked
from fibonet.explain.heat import HeatMap
from fibonet.runs.predictions import Probabilities

# Of the model's input.
BLANKED_SHARE = 0.05
# Above a scan's background noise, and below its tissue.
_TISSUE = 25
# A region in several pieces may fit wholly nowhere, and its best place alone would not be random.
_GOOD_FIT = 0.95


class Falls(NamedTuple):
    """How much the explained class's probability falls when a region is blanked."""

    fall_hottest: float
    fall_random: float


def falls(
    predict: Callable[[Pixels], Probabilities],
    images: Pixels,
    maps: HeatMap,
    classes: Sequence[int],
    before: Probabilities,
) -> list[Falls]:
    """`before` is the answer of `predict` for the whole `images`."""
    hottest = [hottest_region(heat) for heat in maps]
    elsewhere = [moved_at_random(region, image) for region, image in zip(hottest, images, strict=True)]

    def fall(regions: Sequence[Mask]) -> list[float]:
        after = predict(np.stack([blanked(*pair) for pair in zip(images, regions, strict=True)]))
        return (before - after)[np.arange(len(images)), classes].tolist()

    return [Falls(*pair) for pair in zip(fall(hottest), fall(elsewhere), strict=True)]


def hottest_region(heat: HeatMap) -> Mask:
    """A pixel without heat is never part of it."""
    count = round(BLANKED_SHARE * heat.size)
    region = np.zeros(heat.shape, bool)
    region.flat[np.argpartition(heat, -count, axis=None)[-count:]] = True
    return region & (heat > 0)


def moved_at_random(region: Mask, image: Pixels) -> Mask:
    """The same shape at another place in the head, clear of `region` as far as there is room."""
    if not region.any():
        return region
    (bounds,) = ndimage.find_objects(region.astype(np.uint8))
    shape = region[bounds]
    room = _head(image) & ~region
    fits = np.rint(signal.correlate(room.astype(float), shape.astype(float), "valid", "fft"))
    # Seeded by the pixels, so that a scan's result does not depend on which others are explained.
    generator = np.random.default_rng(zlib.crc32(image.tobytes()))
    top, left = generator.choice(np.argwhere(fits >= _GOOD_FIT * fits.max()))
    moved = np.zeros_like(region)
    moved[top : top + shape.shape[0], left : left + shape.shape[1]] = shape
    return moved


def _head(image: Pixels) -> Mask:
    # The median, as the air is grey in some sequences.
    grey = np.median(np.atleast_3d(image), axis=2).astype(np.uint8)
    return np.asarray(ndimage.binary_fill_holes(ndimage.gaussian_filter(grey, 1) > _TISSUE))
