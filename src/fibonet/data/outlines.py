"""From a locator's map to the tumour's outline on the original scan, and how well that fits a mask."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fibonet.data.manifests.masks import Mask
from fibonet.data.preprocessing import Box

# The highest that misses under 5% of tumours on validation folds; docs/outlines.md has the figures.
THRESHOLD = 0.3

# Each pixel's probability of being tumour, over a model's square input: (H, W), or (N, H, W) for a batch.
TumourMap = NDArray[np.float32]


class Outline(NamedTuple):
    """A locator's answer for one scan. `box` is the part of the original that the map covers."""

    probabilities: TumourMap
    box: Box = Box()

    @property
    def is_found(self) -> bool:
        return bool(self.probabilities.max() > THRESHOLD)

    @property
    def extent(self) -> float:
        """The share of the model's input that is outlined."""
        return float((self.probabilities > THRESHOLD).mean())

    def mask_on(self, shape: tuple[int, ...]) -> Mask:
        """Over an original of `shape`. It is empty unless a tumour is found."""
        return placed(self.probabilities * self.is_found, self.box, shape) > THRESHOLD


def placed(values: NDArray[np.float32], box: Box, shape: tuple[int, ...]) -> NDArray[np.float32]:
    """A map over a model's input, moved onto an original of `shape`. Outside the `box` it is 0."""
    left, top, right, bottom = (round(edge) for edge in box.in_pixels(shape[1], shape[0]))
    whole = Image.new("F", (shape[1], shape[0]))
    size = max(1, right - left), max(1, bottom - top)
    whole.paste(Image.fromarray(values).resize(size, Image.Resampling.BILINEAR), (left, top))
    return np.asarray(whole)


def framed(mask: Mask, box: Box, size: int) -> Mask:
    """The reverse of `placed`: a mask over an original, as a model's input of `size` shows it."""
    picture = Image.fromarray(mask.astype(np.uint8) * np.uint8(255))
    shares = np.asarray(picture.resize((size, size), Image.Resampling.BOX, box.in_pixels(*picture.size)))
    # A tumour below the size of a pixel still leaves a mark.
    return shares > shares.max() // 2


def dice(found: Mask, true: Mask) -> float:
    """For a `true` mask that is not empty."""
    return float(2 * (found & true).sum() / (found.sum() + true.sum()))
