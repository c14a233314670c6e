"""Heat maps laid over the scans that they explain."""

from collections.abc import Sequence

import numpy as np
import torch
from matplotlib import colormaps
from PIL import Image

from fibonet.data.preprocessing import Box, Pixels
from fibonet.evaluation.figures import tile
from fibonet.explain.heat import HeatMap
from fibonet.models import Avg2MaxPool

COLOUR_MAP = "turbo"
_MOST_OPACITY = 0.6
_LEVELS = np.linspace(0, 1, 256, dtype=np.float32)
# Cold places stay clear, so that the anatomy shows.
_TINTS = colormaps[COLOUR_MAP](_LEVELS, alpha=_MOST_OPACITY * _LEVELS**0.5, bytes=True)


def placed(heat: HeatMap, box: Box, shape: tuple[int, ...]) -> HeatMap:
    """A map over a model's input, moved onto an original of `shape`. Outside the `box` it is 0."""
    left, top, right, bottom = (round(edge) for edge in box.in_pixels(shape[1], shape[0]))
    whole = Image.new("F", (shape[1], shape[0]))
    size = max(1, right - left), max(1, bottom - top)
    whole.paste(Image.fromarray(heat).resize(size, Image.Resampling.BILINEAR), (left, top))
    return np.asarray(whole)


def overlay(scan: Pixels, heat: HeatMap) -> Image.Image:
    tint = Image.fromarray(_TINTS[np.rint(heat * 255).astype(np.uint8)])
    return Image.alpha_composite(Image.fromarray(scan).convert("RGBA"), tint).convert("RGB")


def avg2max(image: Pixels) -> Image.Image:
    """The scan after Avg-2Max pooling, stretched to the full range."""
    pooled = Avg2MaxPool()(torch.tensor(image, dtype=torch.float32)[None, None])[0, 0].numpy()
    return Image.fromarray(np.rint((pooled - pooled.min()) * 255 / (np.ptp(pooled) or 1)).astype(np.uint8))


def strip(pictures: Sequence[Image.Image], side: int) -> Image.Image:
    return Image.fromarray(np.hstack([np.asarray(tile(picture, side)) for picture in pictures]))
