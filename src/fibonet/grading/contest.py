"""A grader and its rivals on the same folds, and their ranking."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import batched, chain
from typing import Any, NamedTuple

import joblib
import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.preprocessing import StandardScaler
from tqdm import tqdm

from fibonet.data.grouping.similarity import Indices
from fibonet.data.splitting.drawing import deal_folds
from fibonet.data.splitting.sites import SiteFolds
from fibonet.ensembles.base import Matrix
from fibonet.errors import FibonetError
from fibonet.evaluation.comparison import add_holm
from fibonet.evaluation.metrics import accuracy_interval, class_score, compute_metrics, sign_flip_p
from fibonet.grading.boosted_trees import BOOSTED_RIVALS
from fibonet.grading.rivals import rivals
from fibonet.grading.trees import SortedTable
from fibonet.runs.predictions import Predictions, Probabilities, RepeatAndFold

LARGEST = "Always the larger class"
# The cases times the folds of one task: enough for the boosted trees to share steps, and few enough for the
# CPU's cache. A few hundred cases make one task, and start no process, which would cost more than it saves.
_ROWS_A_TASK = 16_000


class Fold(NamedTuple):
    """Rows of the cases."""

    train: Indices
    test: Indices


def draw_site_folds(sites: SiteFolds) -> dict[RepeatAndFold, Fold]:
    folds = {}
    for number, site in enumerate(sites.held_out, start=1):
        parts = np.array(sites.parts(site))
        folds[1, number] = Fold(np.flatnonzero(parts == "train"), np.flatnonzero(parts == "test"))
    return folds


def draw_folds(
    grades: Sequence[str], groups: Sequence[int], folds: int, repeats: int, seed: int
) -> dict[RepeatAndFold, Fold]:
    """Each repeat takes the next seed."""
    if len(set(groups)) < folds:
        raise FibonetError(f"There are only {len(set(groups))} patients. Lower data.folds.")
    drawn = {}
    for repeat in range(repeats):
        dealt = np.array(deal_folds(grades, groups, folds, (seed + repeat) % 2**32))
        for fold in np.unique(dealt).tolist():
            if untrained := set(grades) - set(np.array(grades)[dealt != fold]):
                raise FibonetError(
                    f"The grade {min(untrained)} has too few patients. Each grade needs two or more."
                )
            drawn[repeat + 1, fold] = Fold(np.flatnonzero(dealt != fold), np.flatnonzero(dealt == fold))
    return drawn


def contest(
    graders: Mapping[str, Any],
    features: Matrix,
    targets: Indices,
    folds: Mapping[RepeatAndFold, Fold],
    rival_seed: int | None,
) -> dict[str, dict[RepeatAndFold, Probabilities]]:
    """Each classifier's answers on each fold. Only the graders' are probabilities; the others' are 0 or 1.

    Without a `rival_seed`, the rivals are left out.
    """
    batches = list(batched(folds.values(), max(1, _ROWS_A_TASK // len(targets)), strict=False))
    # Processes, because small fits spend their time in Python.
    jobs = 1 if rival_seed is None else min(joblib.cpu_count(), len(batches))
    tasks = (joblib.delayed(_folds)(graders, features, targets, batch, rival_seed) for batch in batches)
    finished = chain.from_iterable(joblib.Parallel(jobs, return_as="generator")(tasks))
    results = list(tqdm(finished, "Folds", len(folds), leave=False, disable=None))
    names = [name for name in results[0] if all(name in result for result in results)]
    return {
        name: {place: result[name] for place, result in zip(folds, results, strict=True)} for name in names
    }


def rank_classifiers(
    answers: Mapping[str, Predictions], groups: Sequence[int], reference: str, positive: str | None
) -> list[dict[str, Any]]:
    """Best first. A group's answers in all repeats are one observation, so repeats add no certainty."""
    rows, reference_right = [], answers[reference].right.astype(int)
    for name, predictions in answers.items():
        scores = compute_metrics(predictions)
        low, high = accuracy_interval(predictions.right, groups) or (None, None)
        row = {"classifier": name, "accuracy": scores["accuracy"], "accuracy_low": low, "accuracy_high": high}
        row |= {
            key: class_score(scores, key, positive) for key in ("recall", "precision", "f1", "specificity")
        }
        p = None if name == reference else sign_flip_p(predictions.right - reference_right, groups)
        rows.append(row | {"balanced_accuracy": scores["balanced_accuracy"], "p": p, "p_holm": None})
    add_holm([row for row in rows if row["p"] is not None])
    return sorted(rows, key=lambda row: (-row["accuracy"], -row["balanced_accuracy"], row["classifier"]))


def _folds(
    graders: Mapping[str, Any],
    features: Matrix,
    targets: Indices,
    folds: Sequence[Fold],
    rival_seed: int | None,
) -> list[dict[str, Probabilities]]:
    results = [_fold(graders, features, targets, fold, rival_seed) for fold in folds]
    if rival_seed is not None:
        table = SortedTable(features, targets)
        in_training = np.array([np.isin(np.arange(len(targets)), fold.train) for fold in folds])
        for name, boost in BOOSTED_RIVALS.items():
            for answers, fold, guesses in zip(
                results, folds, boost(table, in_training, rival_seed), strict=True
            ):
                answers[name] = _certain(guesses[fold.test], targets)
    return results


def _fold(
    graders: Mapping[str, Any], features: Matrix, targets: Indices, fold: Fold, rival_seed: int | None
) -> dict[str, Probabilities]:
    """A rival that cannot be fitted to so few cases is left out."""
    train, test, grades = features[fold.train], features[fold.test], targets[fold.train]
    answers = {
        name: clone(grader).fit(train, grades).predict_proba(test).astype(np.float32)
        for name, grader in graders.items()
    }
    others = {} if rival_seed is None else rivals(features.shape[1], len(train), rival_seed)
    scaler = StandardScaler()
    train, test = scaler.fit_transform(train), scaler.transform(test)
    with warnings.catch_warnings(action="ignore"):
        for name, model in (others | {LARGEST: DummyClassifier()}).items():
            with suppress(ValueError):
                answers[name] = _certain(model.fit(train, grades).predict(test), targets)
    return answers


def _certain(guesses: Indices, targets: Indices) -> Probabilities:
    return np.eye(targets.max() + 1, dtype=np.float32)[guesses]
