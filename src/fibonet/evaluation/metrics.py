"""From predictions to metrics, with their 95% intervals and paired tests.

Each metric is computed on weighted rows, so a resample is just other weights. Whole groups are resampled,
because the images of a group are not independent.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fibonet.data.grouping.similarity import Indices, numbered
from fibonet.evaluation.calibration import calibration_error
from fibonet.runs.predictions import Predictions, Probabilities

PER_CLASS = ("precision", "recall", "f1", "specificity", "auc")
AVERAGES = (
    *("accuracy", "balanced_accuracy", "brier", "calibration_error"),
    *(f"{name}_{kind}" for name in PER_CLASS for kind in ("macro", "weighted")),
)
RESAMPLES = 1000
_SIGN_FLIPS = 20_000
_TAIL = 0.025
_BLOCK_CELLS = 2**19

Values = NDArray[np.float64]
Interval = list[float] | None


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


def resampled_metrics(predictions: Predictions, groups: ArrayLike) -> dict[str, Values]:
    """Each average under every resample. The same `groups` give the same resamples, so runs can be paired."""
    targets = predictions.targets
    blocks = [weighted_metrics(targets, predictions.probabilities, w)[0] for w in _resamples(groups)]
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


def metric_intervals(predictions: Predictions, groups: ArrayLike) -> dict[str, Any]:
    """The entries `groups` and `intervals` of a set's scores."""
    count = len(np.unique(groups))
    intervals = {name: interval(v, count) for name, v in resampled_metrics(predictions, groups).items()}
    return {
        "groups": count,
        "intervals": intervals | {"accuracy": accuracy_interval(predictions.right, groups)},
    }


def class_intervals(predictions: Predictions, groups: ArrayLike) -> dict[str, dict[str, Interval]]:
    """For each class, those of its recall, specificity and AUC."""
    targets, groups = predictions.targets, np.asarray(groups)
    guesses = predictions.probabilities.argmax(axis=1)
    intervals = {}
    for number, label in enumerate(predictions.classes):
        is_true, is_guessed = targets == number, guesses == number
        intervals[label] = {
            name: accuracy_interval((is_true == is_guessed)[rows], groups[rows]) if rows.any() else None
            for name, rows in (("recall", is_true), ("specificity", ~is_true & is_true.any()))
        } | {"auc": auc_and_interval(predictions.probabilities[:, number], is_true, groups)[1]}
    return intervals


@np.errstate(invalid="ignore")
def auc_and_interval(
    scores: NDArray[Any], positive: NDArray[np.bool_], groups: ArrayLike
) -> tuple[float, Interval]:
    resampled = np.concatenate([_auc(scores, positive, weights) for weights in _resamples(groups)])
    return float(_auc(scores, positive, np.ones((len(scores), 1)))[0]), interval(
        resampled, len(np.unique(groups))
    )


def accuracy_interval(right: NDArray[np.bool_], groups: ArrayLike) -> Interval:
    count = len(np.unique(groups))
    if count > 1 and right.min() == right.max():
        # Every resample would agree. This is the exact binomial bound, with groups as the trials.
        bound = _TAIL ** (1 / count)
        return [bound, 1.0] if right.all() else [0.0, 1 - bound]
    return mean_interval(right, groups)


def mean_interval(values: NDArray[Any], groups: ArrayLike) -> Interval:
    means = np.concatenate([values @ w / w.sum(axis=0) for w in _resamples(groups)])
    return interval(means, len(np.unique(groups)))


def interval(resampled: Values, groups: int) -> Interval:
    """None where the resamples show nothing: for one group, or a metric that is not defined."""
    values = resampled[~np.isnan(resampled)]
    if groups < 2 or not len(values):
        return None
    return np.quantile(values, [_TAIL, 1 - _TAIL]).tolist()


def sign_flip_p(differences: ArrayLike, groups: ArrayLike) -> float:
    """Two-sided: how often swapping two models' answers, a group at a time, gives so large a difference."""
    totals = np.bincount(numbered(groups), np.asarray(differences, float))
    sizes, counts = np.unique(np.abs(totals), return_counts=True)
    kept = np.random.RandomState(0).binomial(counts, 0.5, (_SIGN_FLIPS, len(sizes)))
    as_large = np.abs((2 * kept - counts) @ sizes) >= abs(totals.sum())
    return float((as_large.sum() + 1) / (_SIGN_FLIPS + 1))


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


def _resamples(groups: ArrayLike) -> Iterator[Values]:
    """Blocks of weights (rows, resamples): how often each row's group was drawn."""
    numbers = numbered(groups)
    count, step = numbers.max() + 1, max(1, _BLOCK_CELLS // len(numbers))
    generator = np.random.RandomState(0)
    for start in range(0, RESAMPLES, step):
        draws = generator.randint(count, size=(min(step, RESAMPLES - start), count))
        yield np.stack([np.bincount(draw, minlength=count) for draw in draws], axis=1)[numbers].astype(float)
