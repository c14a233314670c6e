"""Everything that is said of one set's predictions, for any method: metrics, intervals and baselines."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fibonet.data.class_names import positive_class
from fibonet.data.cohort import Cohort
from fibonet.data.fingerprints import identity
from fibonet.data.preprocessing import VERSION
from fibonet.evaluation.intervals import accuracy_interval, metric_intervals
from fibonet.evaluation.metrics import class_score, compute_metrics
from fibonet.evaluation.shortcuts import nearest_images
from fibonet.runs.predictions import Place, Predictions, Probabilities

BASELINES = ("pixel_matcher", "largest_class")


class Item(NamedTuple):
    """What was scored. `digest` stands for its content, and `picture` is its image file, if it is one."""

    row: int
    group: int
    digest: str
    patient: str = ""
    picture: Path | None = None
    version: int = VERSION  # Of the preprocessing that read the picture.


@dataclass(frozen=True)
class Trial:
    """A model's answers on some rows of a data set, or the pooled answers of a series.

    Attributes:
        baselines: The answers of `BASELINES`, where the training data is at hand.
        voters: The answers of each member, when the model is a vote.
    """

    items: list[Item]
    predictions: Predictions
    baselines: dict[str, list[str]]
    voters: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        cohort: Cohort,
        rows: list[int],
        classes: list[str],
        probabilities: Probabilities,
        training: tuple[Cohort, list[int]] | None,
    ) -> Trial:
        scans = [cohort.manifest.scans[row] for row in rows]
        predictions = Predictions([s.path for s in scans], [s.label for s in scans], classes, probabilities)
        folder, digests, version = cohort.manifest.folder, cohort.scans.digests, cohort.preprocessing.version
        items = [
            Item(row, cohort.groups[row], digests[row].hex(), scan.patient, folder / scan.path, version)
            for row, scan in zip(rows, scans, strict=True)
        ]
        if training is None:
            return cls(items, predictions, {})
        learnt, learnt_rows = training
        labels = [learnt.manifest.scans[row].label for row in learnt_rows]
        nearest = nearest_images(cohort.thumbnails[rows], learnt.thumbnails[learnt_rows])
        largest = Counter(labels).most_common(1)[0][0]
        guesses = [labels[row] for row in nearest], [largest] * len(rows)
        return cls(items, predictions, dict(zip(BASELINES, guesses, strict=True)))

    @classmethod
    def pooled(cls, members: Mapping[Place, Trial]) -> Trial:
        trials = list(members.values())

        def joined(tables: list[dict[str, list[str]]]) -> dict[str, list[str]]:
            shared = [name for name in tables[0] if all(name in table for table in tables)]
            return {name: [guess for table in tables for guess in table[name]] for name in shared}

        same_vote = len({tuple(trial.voters) for trial in trials}) == 1
        return cls(
            [item for trial in trials for item in trial.items],
            Predictions.pooled({place: trial.predictions for place, trial in members.items()}),
            joined([trial.baselines for trial in trials]),
            joined([trial.voters for trial in trials]) if same_vote else {},
        )

    @property
    def rows(self) -> list[int]:
        return [item.row for item in self.items]

    @property
    def groups(self) -> list[int]:
        return [item.group for item in self.items]


def score(trial: Trial) -> dict[str, Any]:
    """The entry `val` or `test` of `metrics.json`."""
    scores = compute_metrics(trial.predictions) | metric_intervals(trial.predictions, trial.groups)
    # The repeats of a series score an image more than once.
    scores |= {"images": len(set(trial.rows)), "predictions": len(trial.rows)}
    scores["identity"] = identity(item.digest for item in trial.items)
    for name, guesses in trial.baselines.items():
        right = np.array(guesses) == np.array(trial.predictions.labels)
        scores[name] = {"accuracy": float(right.mean()), "interval": accuracy_interval(right, trial.groups)}
    if trial.voters:
        scores["voters"] = _voter_scores(trial)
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


def _voter_scores(trial: Trial) -> dict[str, Any]:
    """Sensitivity and specificity are those of the positive class, or else averages over the classes."""
    classes, scores = trial.predictions.classes, {}
    positive = positive_class(classes)
    for name, guesses in (trial.voters | {"vote": trial.predictions.predicted}).items():
        certain = (np.array(guesses)[:, None] == np.array(classes)).astype(np.float32)
        found = compute_metrics(replace(trial.predictions, probabilities=certain))
        recall, specificity = (class_score(found, key, positive) for key in ("recall", "specificity"))
        scores[name] = {"accuracy": found["accuracy"], "sensitivity": recall, "specificity": specificity}
    return {"positive": positive, "scores": scores}


def _patient_scores(trial: Trial) -> dict[str, Any] | None:
    """A patient's answer is the mean of the slices' probabilities; one with two labels counts for each."""
    predictions = trial.predictions
    places: Sequence[Place] = predictions.places or [(1, 1)] * len(trial.rows)
    cases = defaultdict(list)
    for index, (item, label, (repeat, _)) in enumerate(
        zip(trial.items, predictions.labels, places, strict=True)
    ):
        if item.patient:
            cases[item.patient, label, repeat].append(index)
    if not cases:
        return None
    means = np.stack([predictions.probabilities[indices].mean(axis=0) for indices in cases.values()])
    answers = Predictions([""] * len(cases), [label for _, label, _ in cases], predictions.classes, means)
    groups = [trial.items[indices[0]].group for indices in cases.values()]
    scores = compute_metrics(answers) | metric_intervals(answers, groups)
    del scores["images"]
    return {"count": len({patient for patient, _, _ in cases})} | scores
