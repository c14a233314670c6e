"""The interface of every trained model."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fibonet.data.cohort import Cohort
from fibonet.data.familiarity import Familiarity, traits
from fibonet.data.manifests.class_names import is_healthy
from fibonet.data.preprocessing import Pixels, Preprocessing
from fibonet.data.record import DataRecord
from fibonet.errors import FibonetError
from fibonet.evaluation.scoring import ScoredSet
from fibonet.readers.inputs import find_inputs
from fibonet.readers.reading import Reader, describe_unreadable
from fibonet.runs.predictions import Probabilities
from fibonet.storage import PathLike, as_paths

_TELLING_SHARE = 0.2
_LEAST_FAMILIAR_SHARE = 0.1
Training = tuple[Cohort, list[int]] | None


class Answers(NamedTuple):
    """A row of `probabilities` for each of `names`.

    Attributes:
        unfamiliar: For each row, whether its input is unlike the training data; None where that is not known.
        complaint: Names what could not be read, if anything.
    """

    names: list[str]
    probabilities: Probabilities
    unfamiliar: list[bool] | None = None
    complaint: str = ""


class Predictor(ABC):
    """Inputs in, class probabilities out: one column for each of `classes`."""

    @property
    @abstractmethod
    def classes(self) -> list[str]: ...

    @abstractmethod
    def answer(self, inputs: Sequence[Path]) -> Answers:
        """For files, and for all that lies below folders."""

    def predict_files(self, files: Sequence[PathLike]) -> Probabilities:
        answers = self.answer(as_paths(files))
        if answers.complaint:
            raise FibonetError(answers.complaint)
        return answers.probabilities


class Readings(NamedTuple):
    """A row of `probabilities` and of `traits` for each file that can be read; the reason for each other."""

    probabilities: Probabilities
    traits: list[NDArray[np.float32]]
    failures: dict[Path, str]


class SlicePredictor(Predictor):
    @property
    @abstractmethod
    def preprocessing(self) -> Preprocessing: ...

    @property
    @abstractmethod
    def familiarity(self) -> Familiarity | None: ...

    @abstractmethod
    def predict_readable(self, files: Sequence[Path]) -> Readings: ...

    def answer(self, inputs: Sequence[Path]) -> Answers:
        """The slices' rows, and then a row for each volume."""
        found = find_inputs(inputs, self.preprocessing.version)
        probabilities, traits, failures = self.predict_readable(list(found.names))
        rows = {file: row for row, file in enumerate(file for file in found.names if file not in failures)}
        odd = self.familiarity.unfamiliar(np.array(traits)) if self.familiarity else np.zeros(len(rows), bool)
        names, flags, blocks = [found.names[file] for file in rows], odd.tolist(), [probabilities]
        for name, files in found.volumes.items():
            if own := [rows[file] for file in files if file in rows]:
                flags.append(bool((~odd[own]).mean() < _LEAST_FAMILIAR_SHARE))
                usable = own if flags[-1] else [row for row in own if not odd[row]]
                names.append(name)
                blocks.append(volume_probabilities(probabilities[usable], self.classes)[None])
        named = {Path(found.names[file]): reason for file, reason in failures.items()} | found.failures
        complaint = describe_unreadable(named) if named else ""
        return Answers(names, np.concatenate(blocks), flags if self.familiarity else None, complaint)

    def predict_files(self, files: Sequence[PathLike]) -> Probabilities:
        """Exactly one row a file, also for one that is given twice."""
        probabilities, _, failures = self.predict_readable(as_paths(files))
        if failures:
            raise FibonetError(describe_unreadable(failures))
        return probabilities


def volume_probabilities(slices: Probabilities, classes: Sequence[str]) -> Probabilities:
    """The mean of the most telling slices, as most slices of a head with a tumour do not show it."""
    healthy = [is_healthy(name) for name in classes]
    doubt = slices[:, healthy].sum(axis=1) if any(healthy) else -slices.max(axis=1)
    return slices[np.argsort(doubt, kind="stable")[: math.ceil(_TELLING_SHARE * len(slices))]].mean(axis=0)


class ImagePredictor(SlicePredictor):
    @abstractmethod
    def predict_images(self, images: Iterable[Pixels]) -> Probabilities:
        """For images that `preprocessing` has prepared."""

    def predict_readable(self, files: Sequence[Path]) -> Readings:
        reader, found = Reader(files, self.preprocessing.image, "Predicting", self.preprocessing.version), []

        def images() -> Iterator[Pixels]:
            for _, image in reader:
                found.append(traits(image))
                yield image

        return Readings(self.predict_images(images()), found, reader.failures)


def batches(images: Iterable[Pixels], size: int) -> Iterator[Pixels]:
    return map(np.stack, batched(images, size, strict=False))


class ScanPredictor(SlicePredictor):
    data: DataRecord

    @property
    def classes(self) -> list[str]:
        return self.data.classes

    @property
    def preprocessing(self) -> Preprocessing:
        return self.data.preprocessing

    @property
    def familiarity(self) -> Familiarity | None:
        return self.data.familiarity

    @property
    def is_calibrated(self) -> bool:
        return True

    @abstractmethod
    def predict_rows(self, cohort: Cohort, rows: Sequence[int]) -> Probabilities: ...

    def scored_set(self, cohort: Cohort, rows: list[int], training: Training) -> ScoredSet:
        return ScoredSet.of(cohort, rows, self.classes, self.predict_rows(cohort, rows), training)


class PixelPredictor(ImagePredictor, ScanPredictor):
    def predict_rows(self, cohort: Cohort, rows: Sequence[int]) -> Probabilities:
        return self.predict_images(cohort.scans.images(row) for row in rows)
