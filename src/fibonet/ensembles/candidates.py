"""A way from features to predictions, with what it scored on validation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fibonet.data.similarity import Indices
from fibonet.ensembles.base import Matrix, as_logits
from fibonet.ensembles.conversion import as_formula
from fibonet.ensembles.fitted import FittedVote, durable
from fibonet.ensembles.grids import Grid, Settings
from fibonet.ensembles.treatments import Treatment
from fibonet.ensembles.voting import Vote, voted
from fibonet.evaluation.calibration import calibrated, fit_temperature
from fibonet.evaluation.wording import TREATMENTS
from fibonet.runs.predictions import Probabilities


@dataclass(frozen=True)
class Validation:
    targets: Indices
    groups: int

    def accuracy(self, logits: Matrix) -> float:
        return float((logits.argmax(axis=1) == self.targets).mean())

    def temperature(self, logits: Matrix) -> float:
        return fit_temperature(logits, self.targets, self.groups)


@dataclass(frozen=True)
class Member:
    """A classifier at its best settings, with its validation logits."""

    grid: Grid
    settings: Settings
    logits: Matrix
    temperature: float


@dataclass(frozen=True)
class Candidate:
    """One classifier is a soft vote of one."""

    extractors: tuple[str, ...]
    treatment: Treatment
    members: Sequence[Member]
    voting: str
    temperature: float
    probabilities: Probabilities
    accuracy: float
    loss: float

    @classmethod
    def of(
        cls,
        extractors: tuple[str, ...],
        treatment: Treatment,
        members: Sequence[Member],
        validation: Validation,
        voting: str = "soft",
    ) -> Candidate:
        logits = voted([own.logits for own in members], [own.temperature for own in members], voting)
        temperature = validation.temperature(logits) if len(members) > 1 else 1.0
        probabilities = calibrated(logits, temperature)
        loss = -float(as_logits(probabilities)[np.arange(len(logits)), validation.targets].mean())
        return cls(
            extractors,
            treatment,
            members,
            voting,
            temperature,
            probabilities,
            validation.accuracy(logits),
            loss,
        )

    @property
    def features(self) -> str:
        return " + ".join(self.extractors)

    @property
    def classifier(self) -> str:
        names = " + ".join(member.grid.name for member in self.members)
        return f"{self.voting} vote of {names}" if len(self.members) > 1 else names

    @property
    def description(self) -> str:
        treated = f", after {TREATMENTS[self.treatment]}" if self.treatment != "none" else ""
        return f"{self.classifier} on {self.features}{treated}"

    @property
    def settings(self) -> dict[str, Settings]:
        return {member.grid.name: member.settings for member in self.members}

    def fit(self, transformer: Any, features: Matrix, targets: Indices) -> FittedVote:
        """`features` have been through the fitted `transformer`, if there is one."""
        models = [(member.grid.name, member.grid.model(member.settings)) for member in self.members]
        fitted = Vote(models, self.voting).fit(features, targets).named_estimators_
        voters = {name: durable(name, model, features, targets) for name, model in fitted.items()}
        treatment = as_formula(transformer) if transformer else None
        return FittedVote(treatment, voters, [member.temperature for member in self.members], self.voting)
