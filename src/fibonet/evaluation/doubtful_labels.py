"""The labels that are most likely wrong, judged by models that have not learnt them."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fibonet.data.cohort import Cohort
from fibonet.data.grouping.similarity import highest, numbered, unit_vectors
from fibonet.evaluation.scoring import ScoredSet
from fibonet.runs.predictions import Probabilities
from fibonet.tables import write_table

_NEIGHBOURS = 3


class Doubt(NamedTuple):
    """`doubt` is the probability of the likeliest other class, `suggestion`, less that of the label."""

    row: int
    suggestion: str
    doubt: float


class DoubtfulLabels:
    """For the pooled answers of a series. `ranking` has every scored row, the most doubtful first."""

    def __init__(self, scored_set: ScoredSet, cohort: Cohort) -> None:
        self.cohort = cohort
        predictions = scored_set.predictions
        rows, firsts = np.unique(scored_set.rows, return_index=True)
        targets = predictions.targets
        # A wrong label is usually a whole patient's, and one hard slice is seldom a wrong label.
        cases = numbered(np.array(scored_set.groups) * len(predictions.classes) + targets)
        evidence = np.mean([_means(predictions.probabilities, keys) for keys in (scored_set.rows, cases)], 0)
        evidence, own = evidence[firsts], (np.arange(len(rows)), targets[firsts])
        evidence -= evidence[own][:, None]
        evidence[own] = -np.inf
        doubts, suggestions = evidence.max(axis=1), evidence.argmax(axis=1)
        self.ranking = [
            Doubt(int(rows[n]), predictions.classes[suggestions[n]], float(doubts[n]))
            for n in np.argsort(-doubts, kind="stable")
        ]

    def save(self, file: Path) -> None:
        scans = self.cohort.manifest.scans
        rows = (
            (scans[row].path, scans[row].label, other, round(doubt, 4)) for row, other, doubt in self.ranking
        )
        write_table(file, ("path", "label", "suggestion", "doubt"), rows)

    def worst_of_each_group(self, most: int) -> list[tuple[Doubt, list[int]]]:
        """Those with a likelier class than their label, each with the rows of other groups most like it."""
        groups, by_group = np.array(self.cohort.groups), defaultdict(list)
        for doubt in self.ranking:
            if doubt.doubt > 0:
                by_group[groups[doubt.row]].append(doubt)
        worst = [doubts[0] for doubts in by_group.values()][:most]
        rows, vectors = [doubt.row for doubt in worst], unit_vectors(self.cohort.thumbnails)
        # A slice beside the tumour shows nothing of its label.
        is_excluded = np.array([scan.split == "excluded" for scan in self.cohort.manifest.scans])
        likeness = np.where((groups[rows, None] == groups) | is_excluded, -np.inf, vectors[rows] @ vectors.T)
        return list(zip(worst, highest(likeness, min(_NEIGHBOURS, len(groups))).tolist(), strict=True))


def _means(values: Probabilities, keys: ArrayLike) -> Probabilities:
    """For each row, the mean of all rows with its key."""
    numbers = numbered(keys)
    sums = np.zeros((numbers.max() + 1, values.shape[1]), np.float32)
    np.add.at(sums, numbers, values)
    return sums[numbers] / np.bincount(numbers).astype(np.float32)[numbers, None]
