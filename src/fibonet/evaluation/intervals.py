"""95% intervals and paired tests. Groups are resampled, because the images of a group are not independent."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fibonet.data.grouping.similarity import numbered
from fibonet.evaluation.metrics import Values, weighted_metrics
from fibonet.runs.predictions import Predictions

RESAMPLES = 1000
_SIGN_FLIPS = 20_000
_TAIL = 0.025
_BLOCK_CELLS = 2**19

Interval = list[float] | None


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


def _resamples(groups: ArrayLike) -> Iterator[Values]:
    """Blocks of weights (rows, resamples): how often each row's group was drawn."""
    numbers = numbered(groups)
    count, step = numbers.max() + 1, max(1, _BLOCK_CELLS // len(numbers))
    generator = np.random.RandomState(0)
    for start in range(0, RESAMPLES, step):
        draws = generator.randint(count, size=(min(step, RESAMPLES - start), count))
        yield np.stack([np.bincount(draw, minlength=count) for draw in draws], axis=1)[numbers].astype(float)
