"""The layout, grey levels and texture of a whole image, which tell a scan from a photograph or noise.

Stored models rest on these numbers. Whatever changes one needs a new version of `Familiarity`.
"""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fibonet.data.preprocessing import Pixels

_SIDE, _CELLS, _LEVELS = 32, 6, 8

APPEARANCE_TRAITS = 2 * _CELLS**2 + _LEVELS + 1


def appearance_traits(image: Pixels) -> NDArray[np.float32]:
    """The last is the smoothness."""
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
