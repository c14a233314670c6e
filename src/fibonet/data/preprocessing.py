"""From a file's bytes to the square 8-bit image that a model sees, and the thumbnail that groups it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fibonet.data.images import decode_grey
from fibonet.errors import FibonetError

# Checkpoints and cache keys carry this. Whatever changes a pixel needs a new version beside the old.
VERSION = 1
THUMBNAIL_SIZE = 32
_DECODE_SIZE = 256
_CLIPPED_SHARE = 0.001

Pixels = NDArray[np.uint8]


@dataclass(frozen=True)
class Preprocessing:
    """Grey, resized to `size` × `size`, and stretched so that bit depth makes no difference."""

    size: int
    version: int = VERSION

    def __post_init__(self) -> None:
        if not 32 <= self.size <= 1024:
            raise FibonetError(f"data.image_size must be from 32 to 1024, not {self.size}.")
        if self.version != VERSION:
            raise FibonetError(f"Preprocessing version {self.version} is unknown. Upgrade fibonet.")

    def image(self, content: bytes) -> Pixels:
        return _square(decode_grey(content, max(self.size, _DECODE_SIZE)), self.size)

    def image_and_thumbnail(self, content: bytes) -> tuple[Pixels, Pixels]:
        # The thumbnail never depends on `size`, so runs at any size get the same groups and split.
        grey = decode_grey(content, _DECODE_SIZE)
        image = _square(grey, self.size) if self.size <= _DECODE_SIZE else self.image(content)
        return image, _square(grey, THUMBNAIL_SIZE)


def thumbnail(content: bytes) -> Pixels:
    return _square(decode_grey(content, _DECODE_SIZE), THUMBNAIL_SIZE)


def _square(grey: Image.Image, size: int) -> Pixels:
    pixels = np.asarray(grey.resize((size, size), Image.Resampling.BILINEAR))
    # Percentiles, because a few hot pixels would otherwise darken a whole 16-bit scan.
    ranked = np.sort(pixels, axis=None)
    clipped = int(_CLIPPED_SHARE * ranked.size)
    low, high = ranked[clipped], ranked[-1 - clipped]
    if low == high:
        return np.zeros((size, size), np.uint8)
    return np.rint((pixels.clip(low, high) - low) * (255 / (high - low))).astype(np.uint8)
