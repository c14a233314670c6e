"""EL-APMC and its rivals on the same folds, and their ranking."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import joblib
import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from tqdm import tqdm

from fibonet.data.grouping.similarity import Indices
from fibonet.data.splitting.drawing import deal_folds
from fibonet.ensembles.base import Matrix
from fibonet.ensembles.el_apmc import ELAPMC
from fibonet.errors import FibonetError
from fibonet.evaluation.comparison import add_holm
from fibonet.evaluation.metrics import accuracy_interval, class_score, compute_metrics, sign_flip_p
from fibonet.grading.rivals import rivals
from fibonet.runs.predictions import Predictions, Probabilities, RepeatAndFold

OWN, LARGEST = "EL-APMC", "Always the larger class"


def draw_folds(
    grades: Sequence[str], groups: Sequence[int], folds: int, repeats: int, seed: int
) -> dict[RepeatAndFold, Indices]:
    """The test rows of each fold. Each repeat takes the next seed."""
    if len(set(groups)) < folds:
        raise FibonetError(f"There are only {len(set(groups))} patients. Lower data.folds.")
    tested = {}
    for repeat in range(repeats):
        dealt = np.array(deal_folds(grades, groups, folds, (seed + repeat) % 2**32))
        for fold in np.unique(dealt).tolist():
            if untrained := set(grades) - set(np.array(grades)[dealt != fold]):
                raise FibonetError(
                    f"The grade {min(untrained)} has too few patients. Each grade needs two or more."
                )
            tested[repeat + 1, fold] = np.flatnonzero(dealt == fold)
    return tested


def contest(
    own: ELAPMC, features: Matrix, targets: Indices, folds: Mapping[RepeatAndFold, Indices], with_rivals: bool
) -> dict[str, dict[RepeatAndFold, Probabilities]]:
    """Each classifier's answers on each fold. Only EL-APMC's are probabilities; the others' are 0 or 1."""
    # Processes, because small fits spend their time in Python.
    jobs = min(joblib.cpu_count(), len(folds)) if with_rivals else 1
    tasks = (joblib.delayed(_fold)(own, features, targets, rows, with_rivals) for rows in folds.values())
    results = list(
        tqdm(
            joblib.Parallel(jobs, return_as="generator")(tasks),
            "Folds",
            len(folds),
            leave=False,
            disable=None,
        )
    )
    names = [name for name in results[0] if all(name in result for result in results)]
    return {
        name: {place: result[name] for place, result in zip(folds, results, strict=True)} for name in names
    }


def _fold(
    own: Any, features: Matrix, targets: Indices, rows: Indices, with_rivals: bool
) -> dict[str, Probabilities]:
    """A rival that cannot be fitted to so few cases is left out."""
    train = np.delete(features, rows, axis=0), np.delete(targets, rows)
    answers = {OWN: clone(own).fit(*train).predict_proba(features[rows]).astype(np.float32)}
    others = rivals(features.shape[1], len(train[1]), own.random_state) if with_rivals else {}
    with warnings.catch_warnings(action="ignore"):
        for name, model in (others | {LARGEST: DummyClassifier()}).items():
            try:
                answers[name] = np.eye(targets.max() + 1, dtype=np.float32)[
                    model.fit(*train).predict(features[rows])
                ]
            except ValueError:
                continue
    return answers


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
