"""Hard and soft votes of any classifiers, also of those that give no probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import clone

from fibonet.data.grouping.similarity import Indices
from fibonet.ensembles.base import Matrix, ScoringClassifier, logits_of
from fibonet.ensembles.formulas import Step
from fibonet.errors import FibonetError

__all__ = ["Vote"]

_LEAST = 1e-300


class Vote(ScoringClassifier):
    """`estimators` are pairs of a name and a classifier. `temperatures` calibrate them, and default to 1."""

    def __init__(
        self,
        estimators: Sequence[tuple[str, Any]],
        voting: str = "hard",
        temperatures: Sequence[float] | None = None,
    ) -> None:
        self.estimators = estimators
        self.voting = voting
        self.temperatures = temperatures

    def predict_proba(self, X: ArrayLike) -> Matrix:
        return softmax(self._checked_scores(X), axis=1)

    def _fit(self, features: Matrix, targets: Indices) -> None:
        if self.voting not in ("hard", "soft"):
            raise ValueError(f"voting must be hard or soft, not {self.voting!r}.")
        self.named_estimators_ = {
            name: clone(model).fit(features, targets) for name, model in self.estimators
        }

    def _scores(self, features: Matrix) -> Matrix:
        logits = [logits_of(member, features) for member in self.named_estimators_.values()]
        return voted(logits, self.temperatures or [1.0] * len(logits), self.voting)


@dataclass
class FittedVote:
    """A run's final model. It is scored in the form in which it is stored, so a loaded one answers alike.

    `voters` are what `durable` gives, by name.
    """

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


def voted(logits: Sequence[Matrix], temperatures: Sequence[float], voting: str) -> Matrix:
    """Log shares of the vote. In a hard one the mean probability counts as half a vote, to break ties."""
    shares = np.mean(
        [softmax(scores / t, axis=1) for scores, t in zip(logits, temperatures, strict=True)], axis=0
    )
    if voting == "hard":
        votes = np.eye(shares.shape[1])[np.argmax(logits, axis=2)].sum(axis=0)
        shares = (votes + shares / 2) / (len(logits) + 0.5)
    return np.log(shares.astype(np.float64).clip(min=_LEAST))
