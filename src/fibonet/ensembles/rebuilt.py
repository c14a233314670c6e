"""Classifiers that their library builds again, from plain data and through its public interface."""

import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fibonet.data.grouping.similarity import Indices
from fibonet.ensembles.base import Matrix, logits_of
from fibonet.ensembles.classifiers import find_kind

_TOLERANCE = 1e-3


@dataclass
class Rebuilt(ABC):
    """`answers` are the logits that it first gave for `probes`. Model folders of format 1 have neither."""

    kind: str
    settings: dict[str, Any]
    probes: Matrix | None
    answers: Matrix | None

    def __call__(self, rows: Matrix) -> Matrix:
        return logits_of(self._classifier, rows)

    def check(self) -> None:
        """Build it now. Other answers than the stored ones are a `ValueError`."""
        classifier = self._classifier
        if self.probes is None or self.answers is None:
            return
        # Of two equally near neighbours, another CPU may pick the other.
        if count_changed(logits_of(classifier, self.probes), self.answers) > 1:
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


def count_changed(logits: Matrix, expected: Matrix) -> int:
    """Rows that differ by more than rounding, of those that had an answer."""
    same = np.isclose(logits, expected, _TOLERANCE, _TOLERANCE) | np.isnan(expected)
    return int((~same.all(axis=1)).sum())
