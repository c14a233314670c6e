"""A glioma grader as a Predictor, and as a run's `model/` folder."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from fibonet.data.grouping.fingerprints import content_digest
from fibonet.data.manifests.manifest import folded
from fibonet.ensembles.storing import load_model, save_model
from fibonet.evaluation.results import Result
from fibonet.grading.cases import Cases, load_cases
from fibonet.grading.conventions import CONVENTIONS, ConventionKey
from fibonet.grading.scoring import score_cases
from fibonet.inference.predictor import Answers, Predictor, ScoreRequest
from fibonet.readers.volume_names import patient_of
from fibonet.runs.predictions import Probabilities

log = logging.getLogger(__name__)


@dataclass
class GradePredictor(Predictor):
    """Its inputs are BraTS folders, label volumes and feature tables.

    Attributes:
        convention: Of the training volumes' labels; None for a table. It says nothing of other volumes.
        has_four_regions: Whether the training cases tell non-enhancing tumour from necrosis.
        digests: Hashes of the training cases' features, names and patients.
        site_pattern: The run's, which other cases may follow too.
    """

    model: Any
    convention: ConventionKey | None
    has_four_regions: bool
    digests: list[str]
    site_pattern: str | None = None

    @classmethod
    def fitted(cls, model: Any, cases: Cases, site_pattern: str | None = None) -> GradePredictor:
        return cls(
            model.fit(cases.features, cases.grades),
            cases.convention,
            cases.has_four_regions,
            sorted(set().union(*_marks(cases))),
            site_pattern,
        )

    @property
    def classes(self) -> list[str]:
        return self.model.classes_.tolist()

    def has_seen(self, cases: Cases) -> list[bool]:
        """Whether it has learnt a case's features, or a patient of its name, or another of its group."""
        learnt = set(self.digests)
        seen = {group for group, marks in zip(cases.groups, _marks(cases), strict=True) if learnt & marks}
        return [group in seen for group in cases.groups]

    def predict_cases(self, cases: Cases) -> Probabilities:
        features = cases.features if self.has_four_regions else cases.three_regions
        could_have_four = cases.convention and CONVENTIONS[cases.convention].has_four_regions
        if self.has_four_regions and not (cases.has_four_regions or could_have_four):
            log.warning("The run learnt from four regions, as in BraTS 2015, but these cases have three.")
        return self.model.predict_proba(features).astype(np.float32)

    def answer(self, inputs: Sequence[Path], outlines: Path | None = None) -> Answers:
        sets = [load_cases(path) for path in inputs]
        probabilities = [np.empty((0, len(self.classes)), np.float32), *map(self.predict_cases, sets)]
        return Answers([name for cases in sets for name in cases.names], np.concatenate(probabilities))

    def score(self, request: ScoreRequest) -> Result:
        return score_cases(self, request)

    def save(self, folder: Path) -> None:
        description = {
            "kind": "grading",
            "convention": self.convention,
            "has_four_regions": self.has_four_regions,
            "digests": self.digests,
            "site_pattern": self.site_pattern,
        }
        save_model(folder, description, self.model)

    @classmethod
    def load(cls, folder: Path, description: dict[str, Any], accelerator: str) -> Self:
        model = load_model(folder)
        learnt = description["convention"], description["has_four_regions"], description["digests"]
        return cls(model, *learnt, description.get("site_pattern"))


def _marks(cases: Cases) -> list[set[str]]:
    """Each case's hashes. Its name counts beside its patient, as only one of two tables may have patients."""
    return [
        {digest, _patient_digest(folded(patient)), _patient_digest(patient_of(name))}
        for digest, patient, name in zip(cases.digests, cases.patients, cases.names, strict=True)
    ]


def _patient_digest(patient: str) -> str:
    return content_digest(f"patient {patient}".encode(errors="backslashreplace")).hex()
