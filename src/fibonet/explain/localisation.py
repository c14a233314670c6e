"""How well heat maps find the tumours that masks mark, beside a guess that sees no image."""

from typing import NamedTuple

import numpy as np

from fibonet.data.manifests.masks import Mask
from fibonet.explain.heat import HeatMap

# Of a side. Three deviations then reach the image's edge.
_CENTRE_DEVIATION = 1 / 6


class Hit(NamedTuple):
    peak_in_tumour: bool
    heat_share: float


def hit(heat: HeatMap, mask: Mask) -> Hit:
    """A heat map that is 0 everywhere is a miss."""
    total = float(heat.sum())
    return Hit(bool(mask.flat[heat.argmax()]), float(heat[mask].sum()) / total) if total else Hit(False, 0.0)


def centre_hit(mask: Mask) -> Hit:
    """The guess: a Gaussian at the centre of the image."""
    rows, columns = (np.exp(-((np.linspace(-0.5, 0.5, n) / _CENTRE_DEVIATION) ** 2) / 2) for n in mask.shape)
    return hit(np.outer(rows, columns).astype(np.float32), mask)
