"""Predictors of 2D slices, and their answer for a whole volume."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fibonet.data.class_names import is_healthy
from fibonet.data.familiarity import Familiarity
from fibonet.data.inputs import find_inputs
from fibonet.data.preprocessing import Preprocessing
from fibonet.data.reading import describe_unreadable
from fibonet.errors import FibonetError
from fibonet.inference.predictor import Answers, Predictor
from fibonet.runs.predictions import Probabilities
from fibonet.storage import PathLike, as_paths

_TELLING_SHARE = 0.2
_LEAST_FAMILIAR_SHARE = 0.1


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
