"""A run's final model. It is scored in the form in which it is stored, so a loaded one answers alike."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from fibonet.data.grouping.similarity import Indices
from fibonet.ensembles.base import Matrix, ScoringClassifier, logits_of
from fibonet.ensembles.conversion import as_formula
from fibonet.ensembles.formulas import Step
from fibonet.ensembles.rebuilt import Boosted, Rebuilt, Refitted, count_changed
from fibonet.ensembles.voting import voted
from fibonet.errors import FibonetError

_PROBES = 32
# scikit-learn's defaults for settings that are about to change, which a later release refuses.
_UNSET = ("deprecated", "warn")


@dataclass
class FittedVote:
    """`voters` are what `durable` gives, by name."""

    treatment: Step | None
    voters: dict[str, Any]
    temperatures: Sequence[float]
    voting: str

    def logits(self, features: Matrix) -> Matrix:
        return self.combined(self.voter_logits(features))

    def voter_logits(self, features: Matrix) -> dict[str, Matrix]:
        if not np.isfinite(features).all():
            raise FibonetError("An extractor gave features that are not finite. Check its weights.")
        treated = self.treatment(features) if self.treatment else features
        return {name: logits_of(voter, treated) for name, voter in self.voters.items()}

    def combined(self, logits: dict[str, Matrix]) -> Matrix:
        return voted(list(logits.values()), self.temperatures, self.voting)


def durable(kind: str, classifier: Any, features: Matrix, targets: Indices) -> Any:
    """A classifier that was fitted to these rows, in a form that needs no library's private state."""
    if isinstance(classifier, ScoringClassifier):
        return classifier
    # Between the training rows, where models differ most. Within a radius, there may be no neighbour there.
    probes = _probes(features, reach=0 if hasattr(classifier, "radius_neighbors") else 0.5)
    with warnings.catch_warnings(action="ignore"):
        answers = logits_of(classifier, probes)
        # A class, setting or release of scikit-learn that the formulas do not know is fitted again instead.
        with suppress(LookupError, AttributeError, TypeError, ValueError):
            formula = as_formula(classifier)
            if not count_changed(formula(probes), answers):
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


def _probes(features: Matrix, reach: float) -> Matrix:
    generator = np.random.RandomState(0)
    starts, ends = features[generator.randint(len(features), size=(2, _PROBES))]
    return starts + generator.uniform(0, reach, (_PROBES, 1)).astype(features.dtype) * (ends - starts)
