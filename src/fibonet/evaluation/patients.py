"""One answer for each patient of a scored set, and the scores of those answers."""

from collections import Counter, defaultdict
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fibonet.data.manifests.class_names import is_healthy
from fibonet.evaluation.metrics import class_intervals, compute_metrics, metric_intervals
from fibonet.evaluation.pooling import describe_pooling, pooled_probabilities
from fibonet.runs.predictions import Predictions

if TYPE_CHECKING:
    from fibonet.evaluation.scoring import ScoredSet, ScoredSlice


class PatientAnswers(NamedTuple):
    """`predictions` has the patients in place of paths, and `groups` and `sites` an entry for each.

    `left_out` counts the patients who have no one label.
    """

    predictions: Predictions
    groups: list[int]
    sites: list[str]
    slices: int
    pooling: str
    left_out: int


def patient_answers(scored_set: ScoredSet) -> PatientAnswers | None:
    """From the slices that `predict` pools, so that no mask picks them. None where no patient is known."""
    cases: dict[Any, list[ScoredSlice]] = defaultdict(list)
    for one in scored_set.slices:
        if one.case:
            cases[one.case].append(one)
    healthy = {*scored_set.predictions.healthy, *filter(is_healthy, scored_set.predictions.classes)}
    labels = {case: _label_of({one.label for one in slices}, healthy) for case, slices in cases.items()}
    if not (cases := {case: slices for case, slices in cases.items() if labels[case]}):
        return None
    are_all = all(one.item.is_pooled for slices in cases.values() for one in slices)
    # A random split may hold out only slices that do not count.
    cases = {case: [one for one in slices if one.item.is_pooled] or slices for case, slices in cases.items()}
    sites_of = Counter(patient for patient, _ in {case[:2] for case in labels})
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
        [f"{site}/{patient}" if sites_of[patient] > 1 else patient for patient, site, _ in cases],
        [labels[case] for case in cases],
        classes,
        np.stack(probabilities),
        [one.place for one in firsts if one.place] or None,
    )
    return PatientAnswers(
        predictions,
        [one.item.group for one in firsts],
        [one.item.site for one in firsts],
        len({one.item.row for slices in cases.values() for one in slices}),
        describe_pooling(classes, locates, are_all),
        len({case[:2] for case in labels.keys() - cases.keys()}),
    )


def _label_of(labels: set[str], healthy: set[str]) -> str:
    """A tumour outweighs healthy slices. Two tumour labels give none, or they would pick the slices."""
    label, *others = labels - healthy or labels
    return "" if others else label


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
        "left_out": answers.left_out,
    } | scores
