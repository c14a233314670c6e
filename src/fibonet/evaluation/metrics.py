"""From predictions to metrics. Each is computed on weighted rows, so a resample is just other weights."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fibonet.data.grouping.similarity import Indices
from fibonet.evaluation.calibration import calibration_error
from fibonet.runs.predictions import Predictions, Probabilities

PER_CLASS = ("precision", "recall", "f1", "specificity", "auc")
AVERAGES = (
    *("accuracy", "balanced_accuracy", "brier", "calibration_error"),
    *(f"{name}_{kind}" for name in PER_CLASS for kind in ("macro", "weighted")),
)

Values = NDArray[np.float64]


def compute_metrics(predictions: Predictions) -> dict[str, Any]:
    """Averages cover the classes that have images here. A metric that is not defined is None."""
    targets, probabilities, classes = predictions.targets, predictions.probabilities, predictions.classes
    averages, per_class = weighted_metrics(targets, probabilities, np.ones((len(targets), 1)))
    confusion = np.zeros((len(classes), len(classes)), int)
    np.add.at(confusion, (targets, probabilities.argmax(axis=1)), 1)
    return {
        "images": len(targets),
        **{name: defined(values[0]) for name, values in averages.items()},
        "calibration_error": calibration_error(targets, probabilities),
        "per_class": {
            label: {name: defined(per_class[name][i, 0]) for name in PER_CLASS}
            | {"support": int(confusion[i].sum())}
            for i, label in enumerate(classes)
        },
        "confusion_matrix": confusion.tolist(),
    }


def class_score(scores: dict[str, Any], name: str, positive: str | None) -> float | None:
    """One of `PER_CLASS` for the positive class or, without one, its macro average."""
    return scores["per_class"][positive][name] if positive else scores[f"{name}_macro"]


def defined(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


@np.errstate(invalid="ignore", divide="ignore")
def weighted_metrics(
    targets: Indices, probabilities: Probabilities, weights: Values
) -> tuple[dict[str, Values], dict[str, Values]]:
    """The averages (k,) and the scores by class (classes, k) for `weights` (rows, k). Undefined is NaN."""
    numbers = np.arange(probabilities.shape[1])[:, None]
    is_true, is_guessed = targets == numbers, probabilities.argmax(axis=1) == numbers
    support, guessed, hits = (rows @ weights for rows in (is_true, is_guessed, is_true & is_guessed))
    total = weights.sum(axis=0)
    per_class = {
        "precision": np.where(guessed > 0, hits / guessed, 0),
        "recall": hits / support,
        "f1": 2 * hits / (support + guessed),
        "specificity": 1 - (guessed - hits) / (total - support),
        "auc": np.stack([_auc(*pair, weights) for pair in zip(probabilities.T, is_true, strict=True)]),
    }
    averages = {"accuracy": hits.sum(axis=0) / total}
    for name, values in per_class.items():
        values[support == 0] = np.nan
        known = ~np.isnan(values)
        for kind, shares in (("macro", known), ("weighted", known * support)):
            averages[f"{name}_{kind}"] = np.nansum(values * shares, axis=0) / shares.sum(axis=0)
    averages["balanced_accuracy"] = averages["recall_macro"]
    averages["brier"] = ((probabilities.T - is_true) ** 2).sum(axis=0) @ weights / total
    return averages, per_class


def _auc(scores: Probabilities, positive: NDArray[np.bool_], weights: Values) -> Values:
    """The chance that a positive row outscores a negative one, with ties as halves."""
    negatives = np.flatnonzero(~positive)
    negatives = negatives[np.argsort(scores[negatives])]
    below = np.zeros((len(negatives) + 1, weights.shape[1]))
    np.cumsum(weights[negatives], axis=0, out=below[1:])
    lower = np.searchsorted(scores[negatives], scores[positive], "left")
    upper = np.searchsorted(scores[negatives], scores[positive], "right")
    positives = weights[positive]
    wins = (positives * (below[lower] + below[upper])).sum(axis=0)
    return wins / (2 * positives.sum(axis=0) * below[-1])
