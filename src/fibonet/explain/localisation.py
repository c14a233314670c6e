"""How well heat maps find the tumours that masks mark, beside a guess that sees no image."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fibonet.data.manifests.masks import Mask
from fibonet.evaluation.metrics import accuracy_interval, mean_interval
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


def summarise(hits: Sequence[Hit], groups: Sequence[int]) -> dict[str, Any]:
    peaks, shares = (np.array(column) for column in zip(*hits, strict=True))
    return {
        "peak_in_tumour": float(peaks.mean()),
        "heat_share": float(shares.mean()),
        "intervals": {
            "peak_in_tumour": accuracy_interval(peaks, groups),
            "heat_share": mean_interval(shares, groups),
        },
    }
