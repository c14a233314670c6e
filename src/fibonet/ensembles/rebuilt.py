"""Fitted classifiers in a form that needs no library's private state.

That is a formula or, failing that, plain data from which the library builds the classifier again.
"""

import warnings
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fibonet.data.grouping.similarity import Indices
from fibonet.ensembles.base import Matrix, ScoringClassifier, logits_of
from fibonet.ensembles.classifiers import find_kind
from fibonet.ensembles.conversion import as_formula
from fibonet.errors import FibonetError

_TOLERANCE = 1e-3
_PROBES = 32
# scikit-learn's defaults for settings that are about to change, which a later release refuses.
_UNSET = ("deprecated", "warn")


def durable(kind: str, classifier: Any, features: Matrix, targets: Indices) -> Any:
    """The form in which to store a classifier that was fitted to these rows."""
    if isinstance(classifier, ScoringClassifier):
        return classifier
    # Between the training rows, where models differ most. Within a radius, there may be no neighbour there.
    probes = _probes(features, reach=0 if hasattr(classifier, "radius_neighbors") else 0.5)
    with warnings.catch_warnings(action="ignore"):
        answers = logits_of(classifier, probes)
        # A class, setting or release of scikit-learn that the formulas do not know is fitted again instead.
        with suppress(LookupError, AttributeError, TypeError, ValueError):
            formula = as_formula(classifier)
            if not _count_changed(formula(probes), answers):
                return formula
    rebuilt: Rebuilt
    if hasattr(classifier, "get_booster"):
        model = np.frombuffer(classifier.get_booster().save_raw("ubj"), np.uint8)
        rebuilt = Boosted(kind, {"missing": classifier.missing}, probes, answers, model)
    else:
        settings = {key: value for key, value in classifier.get_params().items() if str(value) not in _UNSET}
        rebuilt = Refitted(kind, settings, probes, answers, features, targets)
    try:
        rebuilt.check()
    except ValueError as error:
        raise FibonetError(
            f"{kind} cannot be stored, as it does not repeat its answers. Give it a random_state."
        ) from error
    return rebuilt


@dataclass
class Rebuilt(ABC):
    """`answers` are the logits that it first gave for `probes`. Model folders of format 1 have neither."""

    kind: str
    settings: dict[str, Any]
    probes: Matrix | None
    answers: Matrix | None

    def __call__(self, rows: Matrix) -> Matrix:
        classifier = self._classifier
        try:
            return logits_of(classifier, rows)
        except ValueError as error:
            if not hasattr(classifier, "radius_neighbors"):
                raise
            raise FibonetError(
                f"A scan has no training scan within the radius of {self.kind}, so it gets no answer. "
                "Repeat the run with a larger radius, or with outlier_label: most_frequent."
            ) from error

    def check(self) -> None:
        """Build it now. Other answers than the stored ones are a `ValueError`."""
        classifier = self._classifier
        if self.probes is None or self.answers is None:
            return
        # Of two equally near neighbours, another CPU may pick the other.
        if _count_changed(logits_of(classifier, self.probes), self.answers) > 1:
            raise ValueError("its answers differ")

    @cached_property
    def _classifier(self) -> Any:
        classifier = find_kind(self.kind).create()
        # A setting that the library has dropped matters only if the answers change.
        settings = {key: self.settings[key] for key in self.settings.keys() & classifier.get_params().keys()}
        with warnings.catch_warnings(action="ignore"):
            self._fill(classifier.set_params(**settings))
        return classifier

    @abstractmethod
    def _fill(self, classifier: Any) -> None: ...


@dataclass
class Refitted(Rebuilt):
    """Fitted again on its training rows, which is all that k-NN consists of."""

    features: Matrix
    targets: Indices

    def _fill(self, classifier: Any) -> None:
        classifier.fit(self.features, self.targets)


@dataclass
class Boosted(Rebuilt):
    """`model` is in XGBoost's model format, which its later releases promise to read."""

    model: Matrix

    def _fill(self, classifier: Any) -> None:
        classifier.load_model(bytearray(self.model))


def _count_changed(logits: Matrix, expected: Matrix) -> int:
    """Rows that differ by more than rounding, of those that had an answer."""
    same = np.isclose(logits, expected, _TOLERANCE, _TOLERANCE) | np.isnan(expected)
    return int((~same.all(axis=1)).sum())


def _probes(features: Matrix, reach: float) -> Matrix:
    generator = np.random.RandomState(0)
    starts, ends = features[generator.randint(len(features), size=(2, _PROBES))]
    return starts + generator.uniform(0, reach, (_PROBES, 1)).astype(features.dtype) * (ends - starts)
