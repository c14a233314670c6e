"""Each classifier's best settings on one set of features. Parallel work goes through joblib."""

import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import joblib
import numpy as np
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from fibonet.ensembles.base import Matrix, logits_of
from fibonet.ensembles.candidates import Member, Validation
from fibonet.ensembles.grids import Grid, Settings
from fibonet.ensembles.shared_work import Problem, one_kernel

# What the workers' kernels may take together.
_MEMORY = 3 * 2**30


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
