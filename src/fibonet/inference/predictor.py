"""The interface of every trained model."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from fibonet.data.manifests.class_names import ClassMap
from fibonet.errors import FibonetError
from fibonet.runs.folder import RunFolder
from fibonet.runs.predictions import Probabilities
from fibonet.storage import PathLike, as_paths

if TYPE_CHECKING:
    from fibonet.evaluation.results import Result


class Finding(NamedTuple):
    """What a locator finds in one input.

    Attributes:
        pixels: The outline's area, in the input's own pixels.
        mm2: None where the spacing is not known.
        extent: Its share of the model's input.
        outline: The name of its file, if one is written.
    """

    is_found: bool
    pixels: int
    mm2: float | None
    extent: float
    outline: str = ""


class Part(NamedTuple):
    """A volume, or a slice that is in none.

    Attributes:
        first: The name of its first slice.
        rows: Those that answer for it.
        ids: What its header gives for the patient, which must reach no output.
    """

    first: str
    rows: list[int]
    ids: tuple[str, ...] = ()


class Answers(NamedTuple):
    """A row of `probabilities` for each of `names`.

    Attributes:
        unfamiliar: For each row, whether its input is unlike the training data; None where that is not known.
        complaint: Names what could not be read, if anything.
        findings: For each row; None for a model without a locator.
        parts: What the patients' answers are made of.
    """

    names: list[str]
    probabilities: Probabilities
    unfamiliar: list[bool] | None = None
    complaint: str = ""
    findings: list[Finding] | None = None
    parts: list[Part] | None = None


@dataclass(frozen=True)
class ScoreRequest:
    """The arguments of `validate` or `test`.

    Attributes:
        part: `val` or `test`.
        run: What the predictor was loaded from.
        root: Moved or other data; None for the run's own.
    """

    part: str
    run: Path
    root: PathLike | None
    output: RunFolder | None
    class_map: ClassMap | None
    patient_pattern: str | None
    patient_folders: bool | None
    table: PathLike | None = None
    label_column: str | None = None
    site_pattern: str | None = None

    @property
    def names_patients(self) -> bool:
        return bool(self.patient_pattern) or self.patient_folders is not None

    @property
    def names_labels(self) -> bool:
        return bool(self.table or self.label_column)


class Predictor(ABC):
    """Inputs in, class probabilities out: one column for each of `classes`."""

    @classmethod
    def load(cls, folder: Path, description: dict[str, Any], accelerator: str) -> Self:
        """For a kind of run that has a `model/` folder. `description` is the content of its `model.json`."""
        raise NotImplementedError

    @property
    @abstractmethod
    def classes(self) -> list[str]: ...

    @property
    def locates(self) -> bool:
        return False

    @property
    def healthy(self) -> list[str]:
        """For a model that `locates`, the classes that have no tumour."""
        return []

    @abstractmethod
    def answer(self, inputs: Sequence[Path], outlines: Path | None = None) -> Answers:
        """For files, and all that lies below folders. A model that `locates` writes masks into `outlines`."""

    @abstractmethod
    def score(self, request: ScoreRequest) -> Result:
        """What `validate` and `test` do."""

    def predict_files(self, files: Sequence[PathLike]) -> Probabilities:
        answers = self.answer(as_paths(files))
        if answers.complaint:
            raise FibonetError(answers.complaint)
        return answers.probabilities

    def _concatenated(self, blocks: Iterable[Probabilities]) -> Probabilities:
        """One array, which has its columns even when there are no rows."""
        return np.concatenate([np.empty((0, len(self.classes)), np.float32), *blocks])
