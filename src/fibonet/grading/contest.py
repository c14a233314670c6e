"""EL-APMC against the 21 classifiers of its paper's Table 2, on the same folds, and their ranking."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import joblib
import numpy as np
from scipy.special import logsumexp
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import check_random_state
from tqdm import tqdm

from fibonet.data.grouping.similarity import Indices
from fibonet.data.splitting.drawing import deal_folds
from fibonet.data.splitting.sites import SiteFolds
from fibonet.ensembles.base import Matrix, ScoringClassifier, row_blocks
from fibonet.ensembles.el_apmc import ELAPMC
from fibonet.errors import FibonetError
from fibonet.evaluation.comparison import add_holm
from fibonet.evaluation.metrics import accuracy_interval, class_score, compute_metrics, sign_flip_p
from fibonet.runs.predictions import Predictions, Probabilities, RepeatAndFold

GRADER, LARGEST = "EL-APMC", "Always the larger class"
_LEARNERS = 100
_NEIGHBOURS = 10
_LEAST_LOSS = 1e-10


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
    el_apmc: ELAPMC,
    features: Matrix,
    targets: Indices,
    folds: Mapping[RepeatAndFold, Fold],
    with_rivals: bool,
) -> dict[str, dict[RepeatAndFold, Probabilities]]:
    """Each classifier's answers on each fold. Only EL-APMC's are probabilities; the others' are 0 or 1."""
    # Processes, because small fits spend their time in Python.
    jobs = min(joblib.cpu_count(), len(folds)) if with_rivals else 1
    tasks = (joblib.delayed(_fold)(el_apmc, features, targets, fold, with_rivals) for fold in folds.values())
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


def rivals(features: int, rows: int, seed: int) -> dict[str, Any]:
    """For so many features and training rows. Each standardises its input."""
    neighbours, learners = min(_NEIGHBOURS, rows), {"n_estimators": _LEARNERS, "random_state": seed}
    subspaces = {"max_features": max(1, features // 2), "bootstrap": False, **learners}
    discriminant = LinearDiscriminantAnalysis("lsqr")

    def tree(splits: int) -> DecisionTreeClassifier:
        return DecisionTreeClassifier(max_leaf_nodes=splits + 1, random_state=seed)

    def gaussian_svm(scale: float) -> SVC:
        # MATLAB divides the features by the kernel scale, here a multiple of the root of their number.
        return SVC(gamma=1 / (scale**2 * features))

    def polynomial_svm(degree: int) -> SVC:
        return SVC(kernel="poly", degree=degree, gamma="auto", coef0=1)

    classifiers = {
        "Logistic regression": LogisticRegression(C=np.inf, max_iter=1000),
        "Linear SVM": SVC(kernel="linear"),
        "Bagged trees": RandomForestClassifier(max_leaf_nodes=351, **learners),
        "Subspace discriminant": BaggingClassifier(discriminant, **subspaces),
        "Linear discriminant": discriminant,
        "Medium Gaussian SVM": gaussian_svm(1),
        "Quadratic SVM": polynomial_svm(2),
        "Coarse Gaussian SVM": gaussian_svm(4),
        "Weighted KNN": KNeighborsClassifier(neighbours, weights=_squared_inverse),
        "Gaussian naive Bayes": GaussianNB(),
        "Subspace KNN": BaggingClassifier(KNeighborsClassifier(1), **subspaces),
        "Medium KNN": KNeighborsClassifier(neighbours),
        "Cubic KNN": KNeighborsClassifier(neighbours, p=3),
        "Decision tree": tree(4),
        "Kernel naive Bayes": KernelNB(),
        "Cubic SVM": polynomial_svm(3),
        "RUS boosted trees": RUSBoost(tree(20), learning_rate=0.1, **learners),
        "Fine KNN": KNeighborsClassifier(1),
        "Boosted trees": AdaBoostClassifier(tree(20), learning_rate=0.1, **learners),
        "Cosine KNN": KNeighborsClassifier(neighbours, metric="cosine"),
        "Fine Gaussian SVM": gaussian_svm(1 / 4),
    }
    return {name: make_pipeline(StandardScaler(), model) for name, model in classifiers.items()}


class KernelNB(ScoringClassifier):
    """Naive Bayes with a Gaussian kernel density for each class and feature, at Silverman's bandwidth."""

    def _fit(self, features: Matrix, targets: Indices) -> None:
        self.samples_ = [features[targets == number] for number in range(len(self.classes_))]
        # For a class in which a feature is constant.
        least = np.where(np.ptp(features, axis=0) > 0, features.std(axis=0) / 20, 1.0)
        self.bandwidths_ = [
            np.maximum(rows.std(axis=0) * (0.75 * len(rows)) ** -0.2, least) for rows in self.samples_
        ]

    def _scores(self, features: Matrix) -> Matrix:
        scores = np.empty((len(features), len(self.classes_)))
        for number, (samples, widths) in enumerate(zip(self.samples_, self.bandwidths_, strict=True)):
            for rows in row_blocks(len(features), samples.size):
                densities = logsumexp(-(((features[rows, None] - samples) / widths) ** 2) / 2, axis=1)
                scores[rows, number] = (densities - np.log(widths * len(samples))).sum(axis=1) + np.log(
                    len(samples)
                )
        return scores


class RUSBoost(ScoringClassifier):
    """AdaBoost.M2 in which each round learns from equally many rows of each class (Seiffert et al. 2010)."""

    def __init__(
        self, estimator: Any, n_estimators: int = 50, learning_rate: float = 1.0, random_state: Any = None
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.random_state = random_state

    def _fit(self, features: Matrix, targets: Indices) -> None:
        generator, smallest = check_random_state(self.random_state), np.bincount(targets).min()
        by_class = [np.flatnonzero(targets == number) for number in range(len(self.classes_))]
        # One weight for each pair of a row and a wrong class.
        weights = 1 - np.eye(len(by_class))[targets]
        self.estimators_, self.weights_ = [], []
        for _ in range(self.n_estimators):
            weights /= weights.sum()
            drawn = np.concatenate([generator.choice(rows, smallest, replace=False) for rows in by_class])
            learner = clone(self.estimator).fit(features[drawn], targets[drawn], weights[drawn].sum(axis=1))
            shares = learner.predict_proba(features)
            losses = (1 - np.take_along_axis(shares, targets[:, None], axis=1) + shares) / 2
            # A learner that is no better than chance gets no say, and the next draw may do better.
            loss = np.clip((weights * losses).sum(), _LEAST_LOSS, 0.5)
            say = self.learning_rate * np.log((1 - loss) / loss)
            weights *= np.exp(say * (losses - 1))
            self.estimators_.append(learner)
            self.weights_.append(say)

    def _scores(self, features: Matrix) -> Matrix:
        return np.tensordot(self.weights_, [tree.predict_proba(features) for tree in self.estimators_], 1)


def _fold(
    el_apmc: Any, features: Matrix, targets: Indices, fold: Fold, with_rivals: bool
) -> dict[str, Probabilities]:
    """A rival that cannot be fitted to so few cases is left out."""
    train, rows = (features[fold.train], targets[fold.train]), fold.test
    answers = {GRADER: clone(el_apmc).fit(*train).predict_proba(features[rows]).astype(np.float32)}
    others = rivals(features.shape[1], len(train[1]), el_apmc.random_state) if with_rivals else {}
    with warnings.catch_warnings(action="ignore"):
        for name, model in (others | {LARGEST: DummyClassifier()}).items():
            try:
                answers[name] = np.eye(targets.max() + 1, dtype=np.float32)[
                    model.fit(*train).predict(features[rows])
                ]
            except ValueError:
                continue
    return answers


def _squared_inverse(distances: Matrix) -> Matrix:
    return 1 / (distances**2).clip(min=1e-24)
