"""The classifiers that a config can name."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from sklearn.ensemble import RandomForestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.utils import all_estimators

from fibonet.ensembles import shared_work
from fibonet.ensembles.base import Matrix
from fibonet.ensembles.boosting import StumpBoost
from fibonet.ensembles.el_apmc import ELAPMC
from fibonet.ensembles.elm import ELM
from fibonet.ensembles.svm import KernelSVM
from fibonet.errors import FibonetError


@dataclass(frozen=True)
class Kind:
    """`score` takes at once the models that differ only in `free` and `sharing` settings.

    Attributes:
        free: Settings whose values all come from one fit.
        sharing: Settings that need a fit each, but little else.
    """

    create: Callable[..., Any]
    score: Callable[[shared_work.Problem, Sequence[Any]], Iterator[Matrix]] = shared_work.one_by_one
    free: tuple[str, ...] = ()
    sharing: tuple[str, ...] = ()

    def model(self, settings: Mapping[str, Any], seed: int) -> Any:
        model = self.create()
        # Not as arguments, which XGBoost accepts under any name.
        if unknown := settings.keys() - model.get_params().keys():
            raise ValueError(f"it has no setting {min(unknown)}")
        seeded = {"random_state": seed} if "random_state" in model.get_params() else {}
        return model.set_params(**seeded | dict(settings))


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


def _xgboost() -> Any:
    return import_xgboost().XGBClassifier(n_estimators=100, n_jobs=1)


def _svm(kernel: str) -> Kind:
    sharing = ("C", "tol", "class_weight", "shrinking", "max_iter")
    return Kind(partial(KernelSVM, kernel), shared_work.one_kernel, sharing=sharing)


KINDS = {
    "linear": Kind(partial(MLPClassifier, (), alpha=0.0, batch_size=64, max_iter=100, n_iter_no_change=100)),
    "mlp": Kind(MLPClassifier),
    "gaussian_nb": Kind(GaussianNB),
    "adaboost": Kind(StumpBoost, shared_work.first_stumps, ("n_estimators",)),
    "knn": Kind(KNeighborsClassifier, shared_work.first_neighbours, ("n_neighbors", "weights")),
    "random_forest": Kind(RandomForestClassifier, shared_work.first_trees, ("n_estimators",)),
    "svm_linear": _svm("linear"),
    "svm_sigmoid": _svm("sigmoid"),
    "svm_rbf": _svm("rbf"),
    "elm": Kind(ELM, shared_work.first_nodes, ("hidden_nodes",)),
    "xgboost": Kind(_xgboost, shared_work.first_rounds, ("n_estimators",)),
    "el_apmc": Kind(ELAPMC),
}


def find_kind(name: str) -> Kind:
    """One of `KINDS`, or a scikit-learn classifier by its class name. A config never imports a module."""
    if kind := KINDS.get(name.casefold().replace("-", "_")):
        return kind
    module, _, own = name.rpartition(".")
    known = dict(all_estimators("classifier"))
    if own in known and module.partition(".")[0] in ("", "sklearn"):
        return Kind(known[own])
    raise FibonetError(
        f"The classifier {name!r} is unknown. Choose from {', '.join(KINDS)}, or name a scikit-learn "
        "classifier, such as sklearn.linear_model.LogisticRegression."
    )
