"""Extractors and a classifier as a Predictor, and as a run's `model/` folder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fibonet.data.cohort import Cohort
from fibonet.data.record import DataRecord
from fibonet.data.similarity import Vectors
from fibonet.ensembles.base import logits_of
from fibonet.ensembles.storing import load_model, save_model
from fibonet.evaluation.calibration import calibrated
from fibonet.evaluation.scoring import Trial
from fibonet.features.embedding import NetworkExtractor
from fibonet.features.extractor import Extractor
from fibonet.features.regions import RegionExtractor
from fibonet.inference.scans import Training
from fibonet.inference.vectors import VectorPredictor
from fibonet.runs.predictions import Probabilities
from fibonet.training.hardware import has_native_bf16


@dataclass
class EnsemblePredictor(VectorPredictor):
    """`pipeline` ends in a `Vote`.

    Attributes:
        validation: The probabilities of the validation scans, by key, from before the pipeline learnt them.
    """

    data: DataRecord
    extractors: Sequence[Extractor]
    pipeline: Any
    temperature: float
    validation: Mapping[str, list[float]]

    def predict_vectors(self, vectors: Mapping[str, Vectors]) -> Probabilities:
        return calibrated(logits_of(self.pipeline[-1], self._treated(vectors)), self.temperature)

    def trial(self, cohort: Cohort, rows: list[int], training: Training) -> Trial:
        keys = [cohort.keys[row] for row in rows]
        if all(key in self.validation for key in keys):
            probabilities = np.array([self.validation[key] for key in keys], np.float32)
            return Trial.of(cohort, rows, self.classes, probabilities, training)
        voters, results = self.pipeline[-1].named_estimators_, []
        answers: dict[str, list[str]] = {name: [] for name in voters if len(voters) > 1}
        for vectors in self.vectors_of(cohort, rows):
            results.append(self.predict_vectors(vectors))
            for name, own in answers.items():
                own += [
                    self.classes[n] for n in logits_of(voters[name], self._treated(vectors)).argmax(axis=1)
                ]
        return replace(
            Trial.of(cohort, rows, self.classes, np.concatenate(results), training), voters=answers
        )

    def _treated(self, vectors: Mapping[str, Vectors]) -> Vectors:
        joined, treatment = np.hstack([vectors[own.key] for own in self.extractors]), self.pipeline[0]
        return joined if treatment == "passthrough" else treatment.transform(joined)

    def save(self, folder: Path) -> None:
        description = {
            "kind": "ensemble",
            "extractors": [extractor.save(folder) for extractor in self.extractors],
            "temperature": self.temperature,
            "data": self.data.to_plain(),
            "validation": self.validation,
        }
        save_model(folder, description, self.pipeline)

    @classmethod
    def load(cls, folder: Path, stored: dict[str, Any], device: torch.device) -> EnsemblePredictor:
        extractors = [
            RegionExtractor.load(own)
            if own["kind"] == "regions"
            else NetworkExtractor.load(own, folder, device, has_native_bf16(device))
            for own in stored["extractors"]
        ]
        data = DataRecord.from_plain(stored["data"])
        return cls(data, extractors, load_model(folder), stored["temperature"], stored["validation"])
