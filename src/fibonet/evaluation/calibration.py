"""Temperature scaling, and how well confidence matches accuracy."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fibonet.data.grouping.similarity import Indices
from fibonet.runs.predictions import Probabilities

BINS = 15
_TEMPERATURES = (0.05, 100.0)
_HALVINGS = 30

Logits = NDArray[np.float32]


class Reliability(NamedTuple):
    """One entry for each bin of confidence that has rows."""

    confidence: NDArray[np.float64]
    accuracy: NDArray[np.float64]
    rows: Indices


def calibrated(logits: Logits, temperature: float) -> Probabilities:
    odds = np.exp((logits.astype(np.float64) - logits.max(axis=1, keepdims=True)) / temperature)
    return (odds / odds.sum(axis=1, keepdims=True)).astype(np.float32)


def fit_temperature(logits: Logits, targets: Indices, groups: int) -> float:
    """The temperature of least cross-entropy on validation rows from so many independent `groups`."""
    true = logits[np.arange(len(targets)), targets].mean(dtype=np.float64)
    # Laplace's rule: without it, a small set with no mistake would drive every confidence to 1.
    most_confidence = (groups + 1) / (groups + 2)
    low, high = _TEMPERATURES
    for _ in range(_HALVINGS):
        middle = (low * high) ** 0.5
        probabilities = calibrated(logits, middle)
        # The loss is least where the expected logit is the true class's. It falls as the temperature rises.
        expected = (probabilities * logits).sum(axis=1, dtype=np.float64).mean()
        too_sure = expected > true or probabilities.max(axis=1).mean() > most_confidence
        low, high = (middle, high) if too_sure else (low, middle)
    return round(low, 4)


def reliability(targets: Indices, probabilities: Probabilities) -> Reliability:
    confidence = probabilities.max(axis=1).astype(np.float64)
    _, bins, rows = np.unique(np.ceil(confidence * BINS), return_inverse=True, return_counts=True)
    right = probabilities.argmax(axis=1) == targets
    return Reliability(np.bincount(bins, confidence) / rows, np.bincount(bins, right) / rows, rows)


def calibration_error(targets: Indices, probabilities: Probabilities) -> float:
    confidence, accuracy, rows = reliability(targets, probabilities)
    return float(np.average(np.abs(confidence - accuracy), weights=rows))
