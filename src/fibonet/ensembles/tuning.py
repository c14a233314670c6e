"""Each classifier's grid, its best settings on one set of features, and the candidates built from them."""

import copy
import math
import random
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from itertools import product
from typing import Any

import joblib
import numpy as np
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from fibonet.data.grouping.similarity import Indices
from fibonet.ensembles.base import Matrix, as_logits, logits_of
from fibonet.ensembles.classifiers import Problem, find_kind, one_kernel
from fibonet.ensembles.conversion import as_formula
from fibonet.ensembles.rebuilt import durable
from fibonet.ensembles.storing import require_storable
from fibonet.ensembles.treatments import Treatment
from fibonet.ensembles.voting import FittedVote, Vote, voted
from fibonet.errors import FibonetError
from fibonet.evaluation.calibration import calibrated, fit_temperature
from fibonet.evaluation.wording import TREATMENTS
from fibonet.runs.predictions import Probabilities

Settings = dict[str, Any]

MAX_FITS = 10_000
MAX_VALUES = 10_000
_REHEARSAL_ROWS = 60
# These change how a model is computed, never what it predicts.
_IDLE = ("cache_size", "n_jobs", "leaf_size", "oob_score", "verbose")
# What the workers' kernels may take together.
_MEMORY = 3 * 2**30


class Grid:
    """In `axes`, a list or a `from` and `to` is searched, and any other value is fixed."""

    def __init__(self, name: str, axes: Mapping[str, Any] | None, budget: int | None, seed: int) -> None:
        self.name, self.kind, self.seed, self.budget = name, find_kind(name), seed, budget
        self.axes = {
            str(key): _values(name, key, given) for key, given in (axes or {}).items() if key not in _IDLE
        }
        self._rehearse()

    def seeded(self, seed: int) -> Grid:
        other = copy.copy(self)
        other.seed = seed
        return other

    def model(self, settings: Settings) -> Any:
        return self.kind.model(settings, self.seed)

    def batches(self, rows: int, classes: int) -> list[list[Settings]]:
        """Without the values that cannot apply to so many training rows and classes."""
        axes = dict(self.axes)
        if "priors" in axes:
            axes["priors"] = [
                priors for priors in axes["priors"] if priors is None or len(priors) == classes
            ] or [None]
        if neighbours := getattr(self.model({}), "n_neighbors", None):
            axes["n_neighbors"] = list(
                dict.fromkeys(min(k, rows) for k in axes.get("n_neighbors", [neighbours]))
            )
        free = {key: axes.pop(key) for key in self.kind.free if key in axes}
        fits = math.prod(map(len, axes.values()))
        if min(fits, self.budget or fits) > MAX_FITS:
            raise FibonetError(f"The grid of {self.name} needs over {MAX_FITS:,} fits. Set search.budget.")
        batches: dict[str, list[Settings]] = {}
        for number in sorted(random.Random(self.seed).sample(range(fits), min(fits, self.budget or fits))):
            places = np.unravel_index(number, [len(values) for values in axes.values()] or [1])
            point = {key: values[place] for (key, values), place in zip(axes.items(), places, strict=False)}
            apart = repr({key: value for key, value in point.items() if key not in self.kind.sharing})
            batches.setdefault(apart, []).extend(
                point | dict(zip(free, values, strict=True)) for values in product(*free.values())
            )
        return list(batches.values())

    def _rehearse(self) -> None:
        """A wrong setting, or a model that cannot be stored, shows before any long work."""
        targets = np.arange(_REHEARSAL_ROWS) % 2
        features = np.random.RandomState(0).rand(_REHEARSAL_ROWS, 4) + targets[:, None]
        try:
            for key, values in self.axes.items():
                for value in values:
                    model = self.model({key: value})
                    if hasattr(model, "_parameter_constraints"):
                        model._validate_params()
            first = self.batches(_REHEARSAL_ROWS, 2)[0][0]
            with warnings.catch_warnings(action="ignore"):
                model = self.model(first).fit(features, targets)
                logits_of(model, features)
                model = durable(self.name, model, features, targets)
        except (ValueError, TypeError) as error:
            raise FibonetError(f"Correct the classifier {self.name}: {error}") from error
        require_storable(model, self.name)


@dataclass(frozen=True)
class Validation:
    targets: Indices
    groups: int

    def accuracy(self, logits: Matrix) -> float:
        return float((logits.argmax(axis=1) == self.targets).mean())

    def temperature(self, logits: Matrix) -> float:
        return fit_temperature(logits, self.targets, self.groups)


@dataclass(frozen=True)
class Member:
    """A classifier at its best settings, with its validation logits."""

    grid: Grid
    settings: Settings
    logits: Matrix
    temperature: float


@dataclass(frozen=True)
class Candidate:
    """One classifier is a soft vote of one."""

    extractors: tuple[str, ...]
    treatment: Treatment
    members: Sequence[Member]
    voting: str
    temperature: float
    probabilities: Probabilities
    accuracy: float
    loss: float

    @classmethod
    def of(
        cls,
        extractors: tuple[str, ...],
        treatment: Treatment,
        members: Sequence[Member],
        validation: Validation,
        voting: str = "soft",
    ) -> Candidate:
        logits = voted(
            [member.logits for member in members], [member.temperature for member in members], voting
        )
        temperature = validation.temperature(logits) if len(members) > 1 else 1.0
        probabilities = calibrated(logits, temperature)
        loss = -float(as_logits(probabilities)[np.arange(len(logits)), validation.targets].mean())
        return cls(
            extractors,
            treatment,
            members,
            voting,
            temperature,
            probabilities,
            validation.accuracy(logits),
            loss,
        )

    @property
    def features(self) -> str:
        return " + ".join(self.extractors)

    @property
    def classifier(self) -> str:
        names = " + ".join(member.grid.name for member in self.members)
        return f"{self.voting} vote of {names}" if len(self.members) > 1 else names

    @property
    def description(self) -> str:
        treated = f", after {TREATMENTS[self.treatment]}" if self.treatment != "none" else ""
        return f"{self.classifier} on {self.features}{treated}"

    @property
    def settings(self) -> dict[str, Settings]:
        return {member.grid.name: member.settings for member in self.members}

    def fit(self, transformer: Any, features: Matrix, targets: Indices) -> FittedVote:
        """`features` have been through the fitted `transformer`, if there is one."""
        models = [(member.grid.name, member.grid.model(member.settings)) for member in self.members]
        fitted = Vote(models, self.voting).fit(features, targets).named_estimators_
        voters = {name: durable(name, model, features, targets) for name, model in fitted.items()}
        treatment = as_formula(transformer) if transformer else None
        return FittedVote(treatment, voters, [member.temperature for member in self.members], self.voting)


def tune(
    problem: Problem, grids: Sequence[Grid], validation: Validation, jobs: int | None = None
) -> tuple[list[Member], list[str]]:
    """The first of each grid's best points, and notes on the batches that failed."""
    tasks = [
        (grid, batch)
        for grid in grids
        for batch in grid.batches(len(problem.train), int(problem.targets.max()) + 1)
    ]
    # The SVMs' many short tasks come last, to fill the gaps.
    tasks.sort(key=lambda task: task[0].kind.score is one_kernel)
    if tasks[-1][0].kind.score is one_kernel:
        _ = problem.products
    outcomes = _in_parallel(_best_of, [(problem, validation, *task) for task in tasks], problem, jobs)
    best: dict[Grid, tuple[float, Settings, Matrix]] = {}
    notes = {}
    for (grid, _), outcome in zip(tasks, outcomes, strict=True):
        if isinstance(outcome, str):
            notes[grid] = f"Some settings of {grid.name} failed: {outcome}"
        elif grid not in best or outcome[0] > best[grid][0]:
            best[grid] = outcome
    members = [Member(g, *best[g][1:], validation.temperature(best[g][2])) for g in grids if g in best]
    return members, list(notes.values())


def inference_times(problem: Problem, members: Sequence[Member], jobs: int | None = None) -> dict[str, float]:
    """Milliseconds an image, on one thread, for each classifier alone and without the extraction."""
    models = [(member.grid.model(member.settings), problem.train, problem.targets) for member in members]
    times = {}
    for member, model in zip(members, _in_parallel(_fitted, models, problem, jobs), strict=True):
        with threadpool_limits(1):
            started = time.perf_counter()
            logits_of(model, problem.val)
        times[member.grid.name] = 1000 * (time.perf_counter() - started) / len(problem.val)
    return times


def _values(name: str, key: str, given: Any) -> list[Any]:
    if isinstance(given, Mapping) and given.keys() == {"from", "to"}:
        whole = all(isinstance(end, int) for end in given.values())
        given = list(range(given["from"], given["to"] + 1)[: MAX_VALUES + 1]) if whole else []
    values = given if isinstance(given, list) else [given]
    if not 1 <= len(values) <= MAX_VALUES:
        raise FibonetError(
            f"Give {key} of {name} 1 to {MAX_VALUES:,} values. `from` and `to` are whole numbers."
        )
    # As the papers' tables write it.
    return [None if value == "None" else value for value in values]


def _best_of(
    problem: Problem, validation: Validation, grid: Grid, batch: Sequence[Settings]
) -> tuple[float, Settings, Matrix] | str:
    try:
        scores = grid.kind.score(problem, [grid.model(settings) for settings in batch])
        finite = (
            (validation.accuracy(logits), settings, logits)
            for settings, logits in zip(batch, scores, strict=True)
            if np.isfinite(logits).all()
        )
        return max(finite, key=lambda outcome: outcome[0], default="its scores are not finite.")
    except (ValueError, TypeError, np.linalg.LinAlgError) as error:
        return str(error).partition("\n")[0]


def _fitted(model: Any, features: Matrix, targets: Matrix) -> Any:
    return model.fit(features, targets)


def _in_parallel[T](
    function: Callable[..., T], tasks: Sequence[tuple[Any, ...]], problem: Problem, jobs: int | None
) -> list[T]:
    """In threads, which share the data, unless the caller has set a joblib back end."""
    if jobs is None and joblib.parallel.get_active_backend()[1] in (None, 1):
        jobs = max(1, min(joblib.cpu_count(), _MEMORY // (16 * len(problem.train) ** 2)))
    limit: AbstractContextManager[Any] = (
        threadpool_limits(1) if len(tasks) > 1 and jobs != 1 else nullcontext()
    )
    # Solvers that stop at their limit, and the like, show in the validation score.
    with limit, warnings.catch_warnings(action="ignore"):
        parallel = joblib.Parallel(jobs, prefer="threads", return_as="generator")
        results = parallel(joblib.delayed(function)(*task) for task in tasks)
        return list(tqdm(results, "Classifiers", len(tasks), leave=False, disable=None))
