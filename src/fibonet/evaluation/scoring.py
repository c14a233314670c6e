"""Everything that is said of one set's predictions, for any method: metrics, intervals and baselines."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fibonet.data.cohort import Cohort
from fibonet.data.fingerprints import identity
from fibonet.evaluation.intervals import accuracy_interval, metric_intervals
from fibonet.evaluation.metrics import compute_metrics
from fibonet.evaluation.shortcuts import nearest_images
from fibonet.runs.predictions import Place, Predictions, Probabilities

BASELINES = ("pixel_matcher", "largest_class")


@dataclass(frozen=True)
class Trial:
    """A model's answers on some rows of a cohort, or the pooled answers of a series.

    Attributes:
        baselines: The answers of each of `BASELINES`; empty when the training images are not at hand.
    """

    cohort: Cohort
    rows: list[int]
    predictions: Predictions
    baselines: dict[str, list[str]]

    @classmethod
    def of(
        cls,
        cohort: Cohort,
        rows: list[int],
        classes: list[str],
        probabilities: Probabilities,
        training: tuple[Cohort, list[int]] | None,
    ) -> "Trial":
        scans = [cohort.manifest.scans[row] for row in rows]
        predictions = Predictions([s.path for s in scans], [s.label for s in scans], classes, probabilities)
        if training is None:
            return cls(cohort, rows, predictions, {})
        learnt, learnt_rows = training
        labels = [learnt.manifest.scans[row].label for row in learnt_rows]
        nearest = nearest_images(cohort.thumbnails[rows], learnt.thumbnails[learnt_rows])
        largest = Counter(labels).most_common(1)[0][0]
        guesses = [labels[row] for row in nearest], [largest] * len(rows)
        return cls(cohort, rows, predictions, dict(zip(BASELINES, guesses, strict=True)))

    @classmethod
    def pooled(cls, members: Mapping[Place, "Trial"]) -> "Trial":
        trials = list(members.values())
        return cls(
            trials[0].cohort,
            [row for trial in trials for row in trial.rows],
            Predictions.pooled({place: trial.predictions for place, trial in members.items()}),
            {name: [x for trial in trials for x in trial.baselines[name]] for name in trials[0].baselines},
        )

    @property
    def groups(self) -> list[int]:
        return [self.cohort.groups[row] for row in self.rows]


def score(trial: Trial) -> dict[str, Any]:
    """The entry `val` or `test` of `metrics.json`."""
    scores = compute_metrics(trial.predictions) | metric_intervals(trial.predictions, trial.groups)
    # The repeats of a series score an image more than once.
    scores |= {"images": len(set(trial.rows)), "predictions": len(trial.rows)}
    scores["identity"] = identity(trial.cohort.scans.digests[row].hex() for row in trial.rows)
    for name, guesses in trial.baselines.items():
        right = np.array(guesses) == np.array(trial.predictions.labels)
        scores[name] = {"accuracy": float(right.mean()), "interval": accuracy_interval(right, trial.groups)}
    if patients := _patient_scores(trial):
        scores["patients"] = patients
    return scores


def spread(members: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Each metric's mean and standard deviation over the runs of a series."""
    by_run = [{name: value for name, value in own.items() if isinstance(value, float)} for own in members]
    names = dict.fromkeys(name for own in by_run for name in own)
    values = {name: [own[name] for own in by_run if name in own] for name in names}
    return {
        "mean": {name: statistics.fmean(own) for name, own in values.items()},
        "std": {name: statistics.stdev(own) if len(own) > 1 else None for name, own in values.items()},
        "by_run": by_run,
    }


def _patient_scores(trial: Trial) -> dict[str, Any] | None:
    """A patient's answer is the mean of the slices' probabilities; one with two labels counts for each."""
    predictions = trial.predictions
    places: Sequence[Place] = predictions.places or [(1, 1)] * len(trial.rows)
    cases = defaultdict(list)
    for index, (row, (repeat, _)) in enumerate(zip(trial.rows, places, strict=True)):
        if (scan := trial.cohort.manifest.scans[row]).patient:
            cases[scan.patient, scan.label, repeat].append(index)
    if not cases:
        return None
    means = np.stack([predictions.probabilities[indices].mean(axis=0) for indices in cases.values()])
    answers = Predictions([""] * len(cases), [label for _, label, _ in cases], predictions.classes, means)
    groups = [trial.cohort.groups[trial.rows[indices[0]]] for indices in cases.values()]
    scores = compute_metrics(answers) | metric_intervals(answers, groups)
    del scores["images"]
    return {"count": len({patient for patient, _, _ in cases})} | scores
