"""The papers' experiments, from single extractors to joined features and votes. It sees no test row."""

import logging
import re
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Literal

import numpy as np
from tqdm import tqdm

from fibonet.data.grouping.similarity import Indices
from fibonet.ensembles.base import Matrix
from fibonet.ensembles.classifiers import Problem
from fibonet.ensembles.svm import MOST_KERNEL_ROWS
from fibonet.ensembles.treatments import Treatment, treat
from fibonet.ensembles.tuning import Candidate, Grid, Member, Validation, inference_times, tune
from fibonet.errors import FibonetError, some

FamilyRule = Literal["architecture", "variant", "none"]

log = logging.getLogger(__name__)

_MOST_JOINED = 6
_VOTERS = 3


def ranked(accuracies: Mapping[str, Sequence[float]]) -> list[str]:
    """By mean accuracy, and then by the lower deviation."""

    def order(name: str) -> tuple[float, float]:
        # Rounded, or the order of adding would break a tie.
        return -round(statistics.fmean(accuracies[name]), 9), statistics.pstdev(accuracies[name])

    return sorted(accuracies, key=order)


def top_extractors(
    accuracies: Mapping[str, Sequence[float]], families: Mapping[str, str], count: int
) -> list[str]:
    """The best `count`, with at most one of a family."""
    best: dict[str, str] = {}
    for name in ranked(accuracies):
        best.setdefault(families[name], name)
    return list(best.values())[:count]


def family_of(network: str, rule: FamilyRule) -> str:
    """DenseNet-121 and -169 are one family. Under `variant`, ViTs of another size or patch are not."""
    architecture = network.casefold().rpartition("/")[2].partition(".")[0]
    architecture = re.sub(r"^(tf|legacy|gluon)_", "", architecture)
    if rule == "variant" and (variant := re.match(r".*_patch\d+|vit_._\d+", architecture)):
        return variant[0]
    return re.sub(r"(?<=[a-z])(v?\d|[\W_]).*", "", architecture)


@dataclass
class SearchSettings:
    """What is tried. Every choice is made on the validation set.

    Args:
        top: The best extractors to join, in every pair, triple and so on.
        families: Only one of a family is joined. `architecture` goes by the name; `variant` also tells ViTs
            apart by size and patch; with `none`, each extractor stands alone.
        treatments: Tried on the joined features: none, pca (after min-max), smote, or all three steps.
        vote_on: The best extractors on which the best three classifiers vote. With 0, there is no vote.
        vote_treatment: The treatment of the features for those votes.
        budget: The most fits for one classifier on one set of features. A larger grid is sampled.
        jobs: Parallel workers. By default as many as the cores and 3 GB allow.
    """

    top: int = 3
    families: FamilyRule = "architecture"
    treatments: list[Treatment] = field(default_factory=lambda: ["none"])
    vote_on: int = 0
    vote_treatment: Treatment = "all"
    budget: int | None = None
    jobs: int | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.top <= _MOST_JOINED:
            raise FibonetError(f"search.top must be from 1 to {_MOST_JOINED}.")
        if self.vote_on < 0 or any(count is not None and count < 1 for count in (self.budget, self.jobs)):
            raise FibonetError(
                "search.vote_on must be 0 or more, and search.budget and search.jobs 1 or more."
            )
        if not self.treatments:
            raise FibonetError("search.treatments is empty. Write [none] for untreated features.")


class Search:
    """`features` gives an extractor's training and validation rows. `families` has each extractor's."""

    def __init__(
        self,
        features: Callable[[str], tuple[Matrix, Matrix]],
        families: Mapping[str, str],
        targets: Indices,
        validation: Validation,
        grids: Sequence[Grid],
        settings: SearchSettings,
        seed: int,
    ) -> None:
        self._features, self._families, self._validation = features, families, validation
        self._grids, self._settings, self._seed = grids, settings, seed
        self._tuned: dict[tuple[tuple[str, ...], Treatment], list[Member]] = {}
        self._kept: dict[str, Problem] = {}
        self.candidates: list[Candidate] = []
        self.notes: list[str] = []
        self.top: list[str] = []
        self._rows = self._sample(targets)
        self._targets = targets[self._rows]

    def run(self) -> Candidate:
        """The candidate of highest validation accuracy and, among equals, of lowest loss."""
        settings, names = self._settings, list(self._families)
        # Any extractors stand in for the best, to estimate the work.
        self._started, self._work_done = time.monotonic(), 0
        self._work = len(names) + _size(self._later_sets(names[: settings.top], names))
        for name in names:
            self._tune((name,), "none")
        by_extractor: dict[str, list[float]] = {}
        by_classifier: dict[str, list[float]] = {}
        for candidate in self.candidates:
            by_extractor.setdefault(candidate.features, []).append(candidate.accuracy)
            by_classifier.setdefault(candidate.classifier, []).append(candidate.accuracy)

        self.top = top_extractors(by_extractor, self._families, settings.top)
        later = self._later_sets(self.top, ranked(by_extractor))
        self._work = len(names) + _size(later)
        for extractors, treatment in later:
            self._tune(extractors, treatment)
        if settings.vote_on:
            voted_on = [(name,) for name in ranked(by_extractor)[: settings.vote_on]]
            for extractors in voted_on:
                self._vote(extractors, settings.vote_treatment, ranked(by_classifier)[:_VOTERS])
        return max(self.candidates, key=lambda candidate: (candidate.accuracy, -candidate.loss))

    def inference_times(self, winner: Candidate) -> dict[str, float]:
        key = winner.extractors, winner.treatment
        problem = self._problem(*key)
        self._kept.clear()
        return inference_times(
            Problem(problem.train, problem.targets, problem.val), self._tuned[key], self._settings.jobs
        )

    def _later_sets(self, top: Sequence[str], best: Sequence[str]) -> list[tuple[tuple[str, ...], Treatment]]:
        settings = self._settings
        joined = [names for size in range(2, len(top) + 1) for names in combinations(top, size)]
        sets = [(names, treatment) for treatment in settings.treatments for names in joined or [tuple(top)]]
        sets += [((name,), settings.vote_treatment) for name in best[: settings.vote_on]]
        return [
            (names, treatment)
            for names, treatment in dict.fromkeys(sets)
            if len(names) > 1 or treatment != "none"
        ]

    def _tune(self, extractors: tuple[str, ...], treatment: Treatment) -> None:
        problem = self._problem(extractors, treatment)
        members, notes = tune(problem, self._grids, self._validation, self._settings.jobs)
        if not members:
            raise FibonetError(f"No classifier works on {' + '.join(extractors)}. {some(notes, 2)}")
        self._note(*notes)
        self._tuned[extractors, treatment] = members
        found = [Candidate.of(extractors, treatment, [member], self._validation) for member in members]
        self.candidates += found
        self._work_done += len(extractors)
        left = (time.monotonic() - self._started) * (self._work / self._work_done - 1)
        best = max(found, key=lambda candidate: candidate.accuracy)
        log.info(
            "Validation %.3f: %s. About %s left", best.accuracy, best.description, tqdm.format_interval(left)
        )

    def _vote(self, extractors: tuple[str, ...], treatment: Treatment, voters: Sequence[str]) -> None:
        members = [
            member
            for name in voters
            for member in self._tuned[extractors, treatment]
            if member.grid.name == name
        ]
        self.candidates += [
            Candidate.of(extractors, treatment, chosen, self._validation, voting)
            for voting in ("soft", "hard")
            for size in range(2, len(members) + 1)
            for chosen in combinations(members, size)
        ]

    def _problem(self, extractors: tuple[str, ...], treatment: Treatment) -> Problem:
        parts = [self._single(name) for name in extractors]
        problem = Problem.joining(parts) if len(parts) > 1 else parts[0]
        if treatment == "none":
            return problem
        transformer, train, targets = treat(treatment, problem.train, problem.targets, self._seed)
        rows = self._sample(targets)
        return Problem(
            train[rows], targets[rows], transformer.transform(problem.val) if transformer else problem.val
        )

    def _single(self, name: str) -> Problem:
        """Only the best extractors stay in memory, for the products that their joins share."""
        if name in self._kept:
            return self._kept[name]
        train, val = self._features(name)
        problem = Problem(train[self._rows], self._targets, val)
        if name in self.top:
            self._kept[name] = problem
        return problem

    def _sample(self, targets: Indices) -> Indices:
        """All rows or, of too many, a random share of each class."""
        if len(targets) <= MOST_KERNEL_ROWS:
            return np.arange(len(targets))
        self._note(
            f"Settings were compared on {MOST_KERNEL_ROWS:,} training rows. The winner learnt from all."
        )
        shares = np.empty(len(targets))
        for number, count in enumerate(np.bincount(targets)):
            shares[targets == number] = np.random.RandomState(self._seed).permutation(count) / count
        return np.sort(np.argsort(shares, kind="stable")[:MOST_KERNEL_ROWS])

    def _note(self, *notes: str) -> None:
        self.notes = list(dict.fromkeys([*self.notes, *notes]))


def _size(sets: Sequence[tuple[tuple[str, ...], Treatment]]) -> int:
    return sum(len(extractors) for extractors, _ in sets)
