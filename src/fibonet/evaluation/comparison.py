"""Finished runs side by side, and their differences on the test sets that they share."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from fibonet.data.grouping.similarity import Indices, joined_by
from fibonet.evaluation.metrics import (
    Values,
    accuracy_interval,
    compute_metrics,
    interval,
    resampled_metrics,
    sign_flip_p,
)
from fibonet.runs.predictions import Predictions

PAIRED = ("accuracy", "balanced_accuracy", "f1_macro")
_FURTHER_SCORES = ("precision_macro", "recall_macro", "precision_weighted", "recall_weighted", "f1_weighted")


@dataclass(frozen=True)
class Entrant:
    """A run. `predictions` is None when it cannot be paired; `groups` has one for each row."""

    metrics: dict[str, Any]
    predictions: Predictions | None
    groups: list[str]

    @property
    def test_rows(self) -> list[tuple[Any, ...]]:
        if not (tested := self.predictions):
            return []
        return list(zip(tested.paths, tested.labels, tested.places or tested.paths, strict=True))


def score_row(name: str, entrant: Entrant) -> dict[str, Any]:
    metrics, training = entrant.metrics, entrant.metrics.get("training", {})
    test = metrics.get("test", {})
    bounds = test.get("intervals", {}).get("accuracy")
    if entrant.predictions and "intervals" not in test:
        # A run of format 1 stored none.
        bounds = accuracy_interval(entrant.predictions.right, entrant.groups)
    low, high = bounds or (None, None)
    return {
        "run": name,
        "split": metrics["split"]["kind"]
        + (f" × {len(metrics['series']['runs'])}" if "series" in metrics else ""),
        "val_accuracy": metrics.get("val", {}).get("accuracy"),
        "test_images": test.get("images"),
        "accuracy": test.get("accuracy"),
        "accuracy_low": low,
        "accuracy_high": high,
        **{key: test.get(key) for key in ("balanced_accuracy", "f1_macro", "auc_macro", "calibration_error")},
        "pixel_matcher": test.get("pixel_matcher", {}).get("accuracy"),
        "parameters": training.get("parameters"),
        "seconds": training.get("seconds"),
        "epochs": training.get("epochs"),
        **{key: test.get(key) for key in _FURTHER_SCORES},
    }


def by_test_set(entrants: Mapping[str, Entrant]) -> list[list[str]]:
    """The names of the tested runs, in sets whose test images, labels and folds are the same."""
    sets: list[list[str]] = []
    for name, entrant in entrants.items():
        if not entrant.predictions:
            continue
        for names in sets:
            if all(_same_test(entrant, entrants[other]) for other in names):
                names.append(name)
                break
        else:
            sets.append([name])
    return sets


def paired_differences(entrants: Mapping[str, Entrant]) -> list[dict[str, Any]]:
    """Each run less each earlier one. All must share one test set."""
    groups = _common_groups(list(entrants.values()))
    resampled: dict[str, dict[str, Values]] = {}
    scores, right = {}, {}
    for name, entrant in entrants.items():
        assert entrant.predictions
        resampled[name] = resampled_metrics(entrant.predictions, groups)
        scores[name] = compute_metrics(entrant.predictions)
        right[name] = entrant.predictions.right.astype(int)

    rows = []
    for earlier, later in combinations(entrants, 2):
        row: dict[str, Any] = {"run": later, "versus": earlier}
        for metric in PAIRED:
            bounds = interval(resampled[later][metric] - resampled[earlier][metric], len(set(groups)))
            row[metric] = scores[later][metric] - scores[earlier][metric]
            row[f"{metric}_low"], row[f"{metric}_high"] = bounds or (None, None)
        rows.append(row | {"p": sign_flip_p(right[later] - right[earlier], groups)})
    add_holm(rows)
    return rows


def add_holm(rows: list[dict[str, Any]]) -> None:
    """Gives each row's `p` a `p_holm`, by Holm's correction: among many pairs, some differ by chance."""
    adjusted = 0.0
    for rank, row in enumerate(sorted(rows, key=lambda row: row["p"])):
        row["p_holm"] = adjusted = min(1.0, max(adjusted, row["p"] * (len(rows) - rank)))


def _same_test(first: Entrant, second: Entrant) -> bool:
    contents = {entrant.metrics["test"].get("identity") for entrant in (first, second)} - {None}
    return len(contents) < 2 and first.test_rows == second.test_rows


def _common_groups(entrants: list[Entrant]) -> Indices:
    """Runs may have grouped the same scans differently. Scans that any of them joins stay together."""
    rows = groups = np.arange(len(entrants[0].groups))
    for entrant in entrants:
        groups = joined_by(groups, rows, entrant.groups)
    return groups
