"""One answer for each patient of a scored set, and the scores of those answers."""

from collections import defaultdict
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fibonet.evaluation.metrics import class_intervals, compute_metrics, metric_intervals
from fibonet.evaluation.pooling import describe_pooling, pooled_probabilities
from fibonet.runs.predictions import Predictions

if TYPE_CHECKING:
    from fibonet.evaluation.scoring import ScoredSet


class PatientAnswers(NamedTuple):
    """`predictions` has the patients in place of paths, and `groups` and `sites` an entry for each."""

    predictions: Predictions
    groups: list[int]
    sites: list[str]
    slices: int
    pooling: str


def patient_answers(scored_set: ScoredSet) -> PatientAnswers | None:
    """From all of a patient's slices, so that no mask picks them. None where no patient is known."""
    cases = defaultdict(list)
    for one in scored_set.slices:
        if one.case:
            cases[one.case].append(one)
    if not cases:
        return None
    classes, firsts = scored_set.predictions.classes, [slices[0] for slices in cases.values()]
    locates = all(one.check.extent is not None for slices in cases.values() for one in slices)
    probabilities = [
        pooled_probabilities(
            np.stack([one.probabilities for one in slices]),
            classes,
            [one.check.extent or 0.0 for one in slices] if locates else None,
        )
        for slices in cases.values()
    ]
    predictions = Predictions(
        [one.item.patient for one in firsts],
        [one.label for one in firsts],
        classes,
        np.stack(probabilities),
        [one.place for one in firsts if one.place] or None,
    )
    return PatientAnswers(
        predictions,
        [one.item.group for one in firsts],
        [one.item.site for one in firsts],
        len({one.item.row for slices in cases.values() for one in slices}),
        describe_pooling(classes, locates),
    )


def patient_scores(answers: PatientAnswers) -> dict[str, Any]:
    """The entry `patients` of a set's scores."""
    predictions, groups = answers.predictions, answers.groups
    scores = compute_metrics(predictions) | metric_intervals(predictions, groups)
    del scores["images"]
    for label, intervals in class_intervals(predictions, groups).items():
        scores["per_class"][label]["intervals"] = intervals
    return {
        "count": len(set(predictions.paths)),
        "slices": answers.slices,
        "pooling": answers.pooling,
    } | scores
