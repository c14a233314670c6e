"""Everything that is said of one set's predictions, for any method: metrics, intervals and baselines."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import starmap
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

import numpy as np

from fibonet.data.cohort import Cohort
from fibonet.data.grouping.fingerprints import identity
from fibonet.data.grouping.similarity import Indices, product_blocks, unit_vectors
from fibonet.data.manifests.class_names import positive_class
from fibonet.data.preprocessing import VERSION, Pixels
from fibonet.evaluation.metrics import accuracy_interval, class_score, compute_metrics, metric_intervals
from fibonet.evaluation.patients import patient_answers, patient_scores
from fibonet.evaluation.sites import site_scores
from fibonet.evaluation.tumours import MaskCheck, tumour_scores
from fibonet.runs.predictions import Predictions, Probabilities, RepeatAndFold

BASELINES = ("pixel_matcher", "largest_class")


class Item(NamedTuple):
    """What was scored. `digest` stands for its content, and `picture` is its image file, if it is one."""

    row: int
    group: int
    digest: str
    patient: str = ""
    picture: Path | None = None
    version: int = VERSION  # Of the preprocessing that read the picture.
    site: str = ""
    is_pooled: bool = True  # Whether it counts in its patient's answer.


class ScoredSlice(NamedTuple):
    item: Item
    label: str
    place: RepeatAndFold | None
    probabilities: Probabilities
    check: MaskCheck

    @property
    def case(self) -> tuple[str, str, RepeatAndFold | None] | None:
        """What is answered once. Each site may number its patients from 1, and each run answers anew."""
        return (self.item.patient, self.item.site, self.place) if self.item.patient else None


@dataclass(frozen=True)
class ScoredSet:
    """A model's answers on some rows of a data set, or the pooled answers of a series.

    Attributes:
        baselines: The answers of `BASELINES`, where the training data is at hand.
        voters: The answers of each member, when the model is a vote.
        mask_checks: For each item, what its tumour mask tells; none for a model that takes no images.
        context: The answers on the other slices of the same patients, which show no tumour. They count for
            the patient and the locator, but not as images that are right or wrong.
    """

    items: list[Item]
    predictions: Predictions
    baselines: dict[str, list[str]]
    voters: dict[str, list[str]] = field(default_factory=dict)
    mask_checks: list[MaskCheck] = field(default_factory=list)
    context: ScoredSet | None = None

    @classmethod
    def of(
        cls,
        cohort: Cohort,
        rows: list[int],
        classes: list[str],
        probabilities: Probabilities,
        training: tuple[Cohort, list[int]] | None,
    ) -> ScoredSet:
        scans = [cohort.manifest.scans[row] for row in rows]
        predictions = Predictions([s.path for s in scans], [s.label for s in scans], classes, probabilities)
        folder, digests, version = cohort.manifest.folder, cohort.scans.digests, cohort.preprocessing.version
        items = [
            Item(
                row,
                cohort.groups[row],
                digests[row].hex(),
                scan.patient,
                folder / scan.path,
                version,
                scan.site,
            )
            for row, scan in zip(rows, scans, strict=True)
        ]
        if training is None:
            return cls(items, predictions, {})
        learnt, learnt_rows = training
        labels = [learnt.manifest.scans[row].label for row in learnt_rows]
        nearest = _nearest_images(cohort.thumbnails[rows], learnt.thumbnails[learnt_rows])
        largest = Counter(labels).most_common(1)[0][0]
        guesses = [labels[row] for row in nearest], [largest] * len(rows)
        return cls(items, predictions, dict(zip(BASELINES, guesses, strict=True)))

    @classmethod
    def pooled(cls, members: Mapping[RepeatAndFold, ScoredSet]) -> ScoredSet:
        scored_sets = list(members.values())

        def joined(tables: list[dict[str, list[str]]]) -> dict[str, list[str]]:
            shared = [name for name in tables[0] if all(name in table for table in tables)]
            return {name: [guess for table in tables for guess in table[name]] for name in shared}

        contexts = {place: member.context for place, member in members.items() if member.context}
        same_vote = len({tuple(scored_set.voters) for scored_set in scored_sets}) == 1
        return cls(
            [item for scored_set in scored_sets for item in scored_set.items],
            Predictions.pooled({place: scored_set.predictions for place, scored_set in members.items()}),
            joined([scored_set.baselines for scored_set in scored_sets]),
            joined([scored_set.voters for scored_set in scored_sets]) if same_vote else {},
            [
                check
                for scored_set in scored_sets
                for check in scored_set.mask_checks or [MaskCheck()] * len(scored_set.items)
            ],
            cls.pooled(contexts) if contexts else None,
        )

    def pooling_all_but(self, rows: Collection[int]) -> ScoredSet:
        return replace(
            self,
            items=[item._replace(is_pooled=item.row not in rows) for item in self.items],
            context=self.context and self.context.pooling_all_but(rows),
        )

    @property
    def slices(self) -> list[ScoredSlice]:
        """The items, and then those of the context."""
        predictions, count = self.predictions, len(self.items)
        places: Sequence[RepeatAndFold | None] | None = predictions.places
        columns = zip(
            self.items,
            predictions.labels,
            places or [None] * count,
            predictions.probabilities,
            self.mask_checks or [MaskCheck()] * count,
            strict=True,
        )
        return [*starmap(ScoredSlice, columns), *(self.context.slices if self.context else ())]

    @property
    def rows(self) -> list[int]:
        return [item.row for item in self.items]

    @property
    def groups(self) -> list[int]:
        return [item.group for item in self.items]


def score(scored_set: ScoredSet) -> dict[str, Any]:
    """The entry `val` or `test` of `metrics.json`."""
    scores = compute_metrics(scored_set.predictions) | metric_intervals(
        scored_set.predictions, scored_set.groups
    )
    # The repeats of a series score an image more than once.
    scores |= {"images": len(set(scored_set.rows)), "predictions": len(scored_set.rows)}
    scores["identity"] = identity(item.digest for item in scored_set.items)
    for name, guesses in scored_set.baselines.items():
        right = np.array(guesses) == np.array(scored_set.predictions.labels)
        scores[name] = {
            "accuracy": float(right.mean()),
            "interval": accuracy_interval(right, scored_set.groups),
        }
    if scored_set.voters:
        scores["voters"] = _voter_scores(scored_set)
    if patients := patient_answers(scored_set):
        scores["patients"] = patient_scores(patients)
    if sites := site_scores(scored_set, patients):
        scores["sites"] = sites
    if scored_set.context:
        scores["context"] = len(set(scored_set.context.rows))
    slices = scored_set.slices
    checks, groups = [one.check for one in slices], [one.item.group for one in slices]
    return scores | tumour_scores(checks, scored_set.predictions.right, groups, [one.case for one in slices])


def spread(members: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Each metric's mean and standard deviation over the runs of a series."""
    by_run = [{name: value for name, value in run.items() if isinstance(value, float)} for run in members]
    by_metric = defaultdict(list)
    for scores in by_run:
        for name, value in scores.items():
            by_metric[name].append(value)
    return {
        "mean": {name: fmean(values) for name, values in by_metric.items()},
        "std": {name: stdev(values) if len(values) > 1 else None for name, values in by_metric.items()},
        "by_run": by_run,
    }


def _nearest_images(queries: Pixels, training: Pixels) -> Indices:
    """A nearest-neighbour baseline on pixels: the training row that correlates best with each thumbnail."""
    blocks = product_blocks(unit_vectors(queries), unit_vectors(training))
    return np.concatenate([products.argmax(axis=1) for _, products in blocks])


def _voter_scores(scored_set: ScoredSet) -> dict[str, Any]:
    """Sensitivity and specificity are those of the positive class, or else averages over the classes."""
    classes, scores = scored_set.predictions.classes, {}
    positive = positive_class(classes)
    for name, guesses in (scored_set.voters | {"vote": scored_set.predictions.predicted}).items():
        certain = (np.array(guesses)[:, None] == np.array(classes)).astype(np.float32)
        found = compute_metrics(replace(scored_set.predictions, probabilities=certain))
        recall, specificity = (class_score(found, key, positive) for key in ("recall", "specificity"))
        scores[name] = {"accuracy": found["accuracy"], "sensitivity": recall, "specificity": specificity}
    return {"positive": positive, "scores": scores}
