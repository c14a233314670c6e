"""The numbers by which a scan is judged familiar: its appearance, and the contrast of its tissues.

Stored models rest on these numbers. Whatever changes one needs a new version of `Familiarity`.

Stored models rest on these numbers. Whatever changes one needs a new version of `Familiarity`.
"""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fibonet.data.preprocessing import Pixels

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


def appearance_traits(image: Pixels) -> NDArray[np.float32]:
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


def contrast_traits(image: Pixels) -> NDArray[np.float32]:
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
