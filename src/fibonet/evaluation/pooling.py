"""From the answers for many slices to one for their volume or patient. docs/cohorts.md compares the rules."""

import math
from collections.abc import Sequence

import numpy as np

from fibonet.data.manifests.class_names import is_healthy
from fibonet.runs.predictions import Probabilities

_TOP_SHARE = 0.2


def pooled_probabilities(
    slices: Probabilities, classes: Sequence[str], extents: Sequence[float] | None = None
) -> Probabilities:
    """`extents` are a locator's: how much of each slice it outlines."""
    if extents is not None and any(extents):
        return np.average(slices, axis=0, weights=extents).astype(np.float32)
    return mean_of_top_slices(slices, classes)


def mean_of_top_slices(slices: Probabilities, classes: Sequence[str]) -> Probabilities:
    """Of those with the highest score, as most slices of a head do not show its tumour."""
    healthy = [is_healthy(name) for name in classes]
    doubt = slices[:, healthy].sum(axis=1) if any(healthy) else -slices.max(axis=1)
    return slices[np.argsort(doubt, kind="stable")[: math.ceil(_TOP_SHARE * len(slices))]].mean(axis=0)


def describe_pooling(classes: Sequence[str], locates: bool) -> str:
    if locates:
        return "the mean of the slices' probabilities, weighted by the area of the tumour found in each"
    which = "likeliest to show a tumour" if any(map(is_healthy, classes)) else "with the highest confidence"
    return f"the mean probabilities of the {_TOP_SHARE:.0%} of slices {which}"
