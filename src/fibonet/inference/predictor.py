"""The interface of every trained model."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from fibonet.data.cohort import Cohort
from fibonet.data.preprocessing import Pixels
from fibonet.data.reading import Reader
from fibonet.data.record import DataRecord
from fibonet.runs.predictions import Place, Probabilities
from fibonet.storage import PathLike

_IMAGES_SHARED_AT_ONCE = 256


class Predictor(ABC):
    """Inputs in, class probabilities out: one row an input, one column for each of `classes`."""

    data: DataRecord

    @property
    def classes(self) -> list[str]:
        return self.data.classes

    @property
    def is_calibrated(self) -> bool:
        return True

    @abstractmethod
    def predict_images(self, images: Iterable[Pixels]) -> Probabilities:
        """For images that `data.preprocessing` has prepared."""

    def predict_rows(self, cohort: Cohort, rows: Sequence[int]) -> Probabilities:
        return self.predict_images(cohort.scans.images(row) for row in rows)

    def predict_files(self, files: Sequence[PathLike]) -> Probabilities:
        reader = Reader([Path(file) for file in files], self.data.preprocessing.image, "Predicting")
        probabilities = self.predict_images(image for _, image in reader)
        reader.require_all()
        return probabilities


class SeriesPredictor(Predictor):
    """The mean of the runs of a series. It has seen what any of them has."""

    def __init__(self, members: Mapping[Place, Predictor]) -> None:
        self.members = members
        records = [member.data for member in members.values()]

        def united(tables: list[dict[str, list[str]]]) -> dict[str, list[str]]:
            return {part: sorted({entry for table in tables for entry in table[part]}) for part in tables[0]}

        keys, sketches = united([r.keys for r in records]), united([r.sketches for r in records])
        # The last was trained latest, so it knows where the data is now.
        self.data = replace(records[-1], keys=keys, sketches=sketches)

    def predict_images(self, images: Iterable[Pixels]) -> Probabilities:
        results = [np.empty((0, len(self.classes)), np.float32)]
        for batch in batches(images, _IMAGES_SHARED_AT_ONCE):
            results.append(
                np.mean([member.predict_images(batch) for member in self.members.values()], axis=0)
            )
        return np.concatenate(results)


def batches(images: Iterable[Pixels], size: int) -> Iterator[Pixels]:
    remaining = iter(images)
    while batch := list(islice(remaining, size)):
        yield np.stack(batch)
