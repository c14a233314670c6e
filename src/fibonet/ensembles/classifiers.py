"""The classifiers that a config can name, and how each scores many settings for much less than a fit each."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from operator import add, attrgetter
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.utils import all_estimators

from fibonet.data.grouping.similarity import Indices
from fibonet.ensembles.base import Matrix, as_logits, logits_of
from fibonet.ensembles.boosting import StumpBoost
from fibonet.ensembles.el_apmc import ELAPMC
from fibonet.ensembles.elm import ELM
from fibonet.ensembles.svm import KernelSVM, OneAgainstOne, Products
from fibonet.errors import FibonetError

# Beyond this, keeping each part's products would cost more memory than it saves time.
_MOST_SHARED_ROWS = 5000


@dataclass(frozen=True)
class Problem:
    """One set of features. `parts` are the problems whose features it joins."""

    train: Matrix
    targets: Indices
    val: Matrix
    parts: Sequence[Problem] = ()

    @classmethod
    def joining(cls, parts: Sequence[Problem]) -> Problem:
        train, val = np.hstack([part.train for part in parts]), np.hstack([part.val for part in parts])
        return cls(train, parts[0].targets, val, parts if len(train) <= _MOST_SHARED_ROWS else ())

    @cached_property
    def products(self) -> list[Products]:
        """Of the training rows, and of the validation rows, with the training rows."""
        if self.parts:
            return [
                reduce(add, products)
                for products in zip(*(part.products for part in self.parts), strict=True)
            ]
        return [Products.of(rows, self.train) for rows in (self.train, self.val)]

    def __getstate__(self) -> dict[str, Any]:
        # A worker in another process needs the sums alone.
        return vars(self) | {"parts": ()}


def one_by_one(problem: Problem, models: Sequence[Any]) -> Iterator[Matrix]:
    return (logits_of(clone(model).fit(problem.train, problem.targets), problem.val) for model in models)


def one_kernel(problem: Problem, models: Sequence[Any]) -> Iterator[Matrix]:
    gamma = models[0].gamma_for(problem.train)
    train, val = (models[0].kernel_of(products, gamma) for products in problem.products)
    unbound: dict[str, tuple[float, Matrix]] = {}
    for model in models:
        # Once no weight reaches its bound, a larger C has the same solution.
        others = repr(model.get_params() | {"C": None})
        if others in unbound and unbound[others][0] <= model.C:
            yield unbound[others][1]
            continue
        solver = model.solver().fit(train, problem.targets)
        scores = OneAgainstOne.of(solver).scores(val[:, solver.support_])
        if not solver.fit_status_ and np.abs(solver.dual_coef_).max() < model.C * solver.class_weight_.min():
            unbound[others] = model.C, scores
        yield scores


def first_trees(problem: Problem, models: Sequence[Any]) -> Iterator[Matrix]:
    """With one seed, a smaller forest is the start of a larger one."""
    total, by_size = 0.0, {}
    wanted = {model.n_estimators for model in models}
    for size, tree in enumerate(_largest(problem, models, "n_estimators").estimators_, start=1):
        total = total + tree.predict_proba(problem.val)
        if size in wanted:
            by_size[size] = total / size
    return (as_logits(by_size[model.n_estimators]) for model in models)


def first_stumps(problem: Problem, models: Sequence[Any]) -> Iterator[Matrix]:
    largest = _largest(problem, models, "n_estimators")
    return (largest.scores_after(problem.val, model.n_estimators) for model in models)


def first_rounds(problem: Problem, models: Sequence[Any]) -> Iterator[Matrix]:
    largest = _largest(problem, models, "n_estimators")
    return (
        as_logits(largest.predict_proba(problem.val, iteration_range=(0, m.n_estimators))) for m in models
    )


def first_nodes(problem: Problem, models: Sequence[Any]) -> Iterator[Matrix]:
    sizes = sorted({model.hidden_nodes for model in models})
    staged = clone(models[0]).staged_scores(problem.train, problem.targets, problem.val, sizes)
    by_size = dict(zip(sizes, staged, strict=True))
    return (by_size[model.hidden_nodes] for model in models)


def first_neighbours(problem: Problem, models: Sequence[Any]) -> Iterator[Matrix]:
    distances, rows = _largest(problem, models, "n_neighbors").kneighbors(problem.val)
    answers = np.eye(problem.targets.max() + 1)[problem.targets[rows]]
    # As in scikit-learn, neighbours at no distance outweigh all others.
    with np.errstate(divide="ignore"):
        nearness = np.where(distances[:, :1] == 0, distances == 0, 1 / distances)
    for model in models:
        weights = {"uniform": np.ones_like(nearness), "distance": nearness}[model.weights or "uniform"]
        votes = (answers * weights[:, :, None])[:, : model.n_neighbors].sum(axis=1)
        yield as_logits(votes / votes.sum(axis=1, keepdims=True))


@dataclass(frozen=True)
class Kind:
    """`score` takes at once the models that differ only in `free` and `sharing` settings.

    Attributes:
        free: Settings whose values all come from one fit.
        sharing: Settings that need a fit each, but little else.
    """

    create: Callable[..., Any]
    score: Callable[[Problem, Sequence[Any]], Iterator[Matrix]] = one_by_one
    free: tuple[str, ...] = ()
    sharing: tuple[str, ...] = ()

    def model(self, settings: Mapping[str, Any], seed: int) -> Any:
        model = self.create()
        # Not as arguments, which XGBoost accepts under any name.
        if unknown := settings.keys() - model.get_params().keys():
            raise ValueError(f"it has no setting {min(unknown)}")
        seeded = {"random_state": seed} if "random_state" in model.get_params() else {}
        return model.set_params(**seeded | dict(settings))


def find_kind(name: str) -> Kind:
    """One of `KINDS`, or a scikit-learn classifier by its class name. A config never imports a module."""
    if kind := KINDS.get(name.casefold().replace("-", "_")):
        return kind
    module, _, class_name = name.rpartition(".")
    known = dict(all_estimators("classifier"))
    if class_name in known and module.partition(".")[0] in ("", "sklearn"):
        return Kind(known[class_name])
    raise FibonetError(
        f"The classifier {name!r} is unknown. Choose from {', '.join(KINDS)}, or name a scikit-learn "
        "classifier, such as sklearn.linear_model.LogisticRegression."
    )


def import_xgboost() -> Any:
    try:
        import xgboost
    except ValueError as error:  # XGBoostError, which cannot be imported either.
        if sys.platform == "darwin":
            raise FibonetError("XGBoost needs the OpenMP library. Run `brew install libomp`.") from error
        raise FibonetError(
            "XGBoost cannot load its library. Install OpenMP, and reinstall XGBoost."
        ) from error
    return xgboost


def _largest(problem: Problem, models: Sequence[Any], size: str) -> Any:
    return clone(max(models, key=attrgetter(size))).fit(problem.train, problem.targets)


def _xgboost() -> Any:
    return import_xgboost().XGBClassifier(n_estimators=100, n_jobs=1)


def _svm(kernel: str) -> Kind:
    sharing = ("C", "tol", "class_weight", "shrinking", "max_iter")
    return Kind(partial(KernelSVM, kernel), one_kernel, sharing=sharing)


# Last, as it is built from the functions above.
KINDS = {
    "linear": Kind(partial(MLPClassifier, (), alpha=0.0, batch_size=64, max_iter=100, n_iter_no_change=100)),
    "mlp": Kind(MLPClassifier),
    "gaussian_nb": Kind(GaussianNB),
    "adaboost": Kind(StumpBoost, first_stumps, ("n_estimators",)),
    "knn": Kind(KNeighborsClassifier, first_neighbours, ("n_neighbors", "weights")),
    "random_forest": Kind(RandomForestClassifier, first_trees, ("n_estimators",)),
    "svm_linear": _svm("linear"),
    "svm_sigmoid": _svm("sigmoid"),
    "svm_rbf": _svm("rbf"),
    "elm": Kind(ELM, first_nodes, ("hidden_nodes",)),
    "xgboost": Kind(_xgboost, first_rounds, ("n_estimators",)),
    "el_apmc": Kind(ELAPMC),
}
