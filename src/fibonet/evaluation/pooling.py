"""From the answers for many slices to one for their volume or patient. docs/cohorts.md compares the rules."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from fibonet.data.manifests.class_names import is_healthy
from fibonet.runs.predictions import Probabilities

_TOP_SHARE = 0.2
_LEAST_FAMILIAR_SHARE = 0.1


def answering_slices(unfamiliar: Mapping[int, bool]) -> tuple[list[int], bool]:
    """The rows that answer for a volume, in a run and in `predict`; and whether the volume is unfamiliar."""
    familiar = [row for row, is_odd in unfamiliar.items() if not is_odd]
    is_odd = len(familiar) / len(unfamiliar) < _LEAST_FAMILIAR_SHARE
    return list(unfamiliar) if is_odd else familiar, is_odd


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


def describe_pooling(classes: Sequence[str], locates: bool, are_all: bool = True) -> str:
    rest = "" if are_all else ", leaving out a volume's unfamiliar and nearly blank slices"
    if locates:
        return (
            f"the mean of the slices' probabilities, weighted by the area of the tumour found in each{rest}"
        )
    which = "likeliest to show a tumour" if any(map(is_healthy, classes)) else "with the highest confidence"
    return f"the mean probabilities of the {_TOP_SHARE:.0%} of slices {which}{rest}"
