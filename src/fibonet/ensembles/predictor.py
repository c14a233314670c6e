"""Extractors and a classifier as a Predictor, and as a run's `model/` folder."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from fibonet.data.cohort import Cohort
from fibonet.data.grouping.similarity import Vectors
from fibonet.data.record import DataRecord
from fibonet.ensembles.storing import load_model, save_model
from fibonet.ensembles.voting import FittedVote
from fibonet.evaluation.calibration import calibrated
from fibonet.evaluation.scoring import ScoredSet
from fibonet.features.embedding import NetworkExtractor
from fibonet.features.extractor import Extractor
from fibonet.features.regions import RegionExtractor
from fibonet.inference.scans import ScanPredictor
from fibonet.inference.scoring import Training
from fibonet.inference.vectors import vectors_of_rows
from fibonet.models.hardware import has_native_bf16, pick_device
from fibonet.runs.predictions import Probabilities


class EnsemblePredictor(ScanPredictor):
    """`model` takes the extractors' vectors, joined in order.

    Attributes:
        validation: The probabilities of the validation scans and their context slices, by key, from before
            the model learnt those scans.
    """

    def __init__(
        self,
        data: DataRecord,
        extractors: Sequence[Extractor],
        model: FittedVote,
        temperature: float,
        validation: Mapping[str, list[float]],
    ) -> None:
        self.data = data
        self.extractors = extractors
        self.model = model
        self.temperature = temperature
        self.validation = validation

    def predict_vectors(self, vectors: Mapping[str, Vectors]) -> Probabilities:
        return calibrated(self.model.logits(self._joined(vectors)), self.temperature)

    def predict_rows(self, cohort: Cohort, rows: Sequence[int]) -> Probabilities:
        if self._are_validation(cohort, rows):
            return np.array([self.validation[cohort.keys[row]] for row in rows], np.float32)
        return super().predict_rows(cohort, rows)

    def scored_set(self, cohort: Cohort, rows: list[int], training: Training) -> ScoredSet:
        if self._are_validation(cohort, rows):
            return super().scored_set(cohort, rows, training)
        voters, results = self.model.voters, []
        answers: dict[str, list[str]] = {name: [] for name in voters if len(voters) > 1}
        for vectors in vectors_of_rows(self.extractors, cohort, rows):
            logits = self.model.voter_logits(self._joined(vectors))
            results.append(calibrated(self.model.combined(logits), self.temperature))
            for name, labels in answers.items():
                labels += [self.classes[number] for number in logits[name].argmax(axis=1)]
        return replace(self.scored_set_of(np.concatenate(results), cohort, rows, training), voters=answers)

    def _are_validation(self, cohort: Cohort, rows: Sequence[int]) -> bool:
        return bool(rows) and all(cohort.keys[row] in self.validation for row in rows)

    def _joined(self, vectors: Mapping[str, Vectors]) -> Vectors:
        return np.hstack([vectors[extractor.key] for extractor in self.extractors])

    def save(self, folder: Path) -> None:
        description = {
            "kind": "ensemble",
            "extractors": [extractor.save(folder) for extractor in self.extractors],
            "temperature": self.temperature,
            "data": self.data.to_plain(),
            "validation": self.validation,
        }
        save_model(folder, description, self.model)

    @classmethod
    def load(cls, folder: Path, description: dict[str, Any], accelerator: str) -> Self:
        device = pick_device(accelerator)
        extractors = [
            RegionExtractor.load(stored)
            if stored["kind"] == "regions"
            else NetworkExtractor.load(stored, folder, device, has_native_bf16(device))
            for stored in description["extractors"]
        ]
        data, model = DataRecord.from_plain(description["data"]), load_model(folder)
        return cls(data, extractors, model, description["temperature"], description["validation"])
