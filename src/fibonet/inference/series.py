"""The mean of the runs of a series. Its members share the reading, and the extraction."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fibonet.data.grouping.similarity import Vectors
from fibonet.data.preprocessing import Pixels
from fibonet.inference.predictor import PixelPredictor, ScanPredictor, batches
from fibonet.inference.vectors import VectorPredictor
from fibonet.runs.predictions import Probabilities, RepeatAndFold

_IMAGES_SHARED_AT_ONCE = 256


class SeriesPredictor(ScanPredictor):
    """It has seen what any of its members has."""

    def __init__(self, members: Mapping[RepeatAndFold, Any]) -> None:
        self.members = members
        records = [member.data for member in members.values()]

        def united(tables: list[dict[str, list[str]]]) -> dict[str, list[str]]:
            parts = {part for table in tables for part in table}
            return {
                part: sorted({entry for table in tables for entry in table.get(part, ())}) for part in parts
            }

        keys, sketches = united([r.keys for r in records]), united([r.sketches for r in records])
        # The last was trained latest, so it knows where the data is now.
        self.data = replace(records[-1], keys=keys, sketches=sketches)


class PixelSeries(SeriesPredictor, PixelPredictor):
    def predict_images(self, images: Iterable[Pixels]) -> Probabilities:
        results = [np.empty((0, len(self.classes)), np.float32)]
        for batch in batches(images, _IMAGES_SHARED_AT_ONCE):
            results.append(
                np.mean([member.predict_images(batch) for member in self.members.values()], axis=0)
            )
        return np.concatenate(results)


class VectorSeries(SeriesPredictor, VectorPredictor):
    def __init__(self, members: Mapping[RepeatAndFold, VectorPredictor]) -> None:
        super().__init__(members)
        self.extractors = list(
            {own.key: own for member in members.values() for own in member.extractors}.values()
        )

    def predict_vectors(self, vectors: Mapping[str, Vectors]) -> Probabilities:
        return np.mean([member.predict_vectors(vectors) for member in self.members.values()], axis=0)
