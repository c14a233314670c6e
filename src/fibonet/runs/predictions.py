"""`predictions.csv`."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fibonet.tables import write_table

COLUMNS = ("path", "label", "prediction", "confidence")


@dataclass(frozen=True)
class Predictions:
    """One row for each of `paths`. A label is '' where it is not known."""

    paths: list[str]
    labels: list[str]
    classes: list[str]
    probabilities: NDArray[np.float32]

    @property
    def predicted(self) -> list[str]:
        return [self.classes[index] for index in self.probabilities.argmax(axis=1)]

    def save(self, file: Path) -> None:
        rows = zip(self.paths, self.labels, self.predicted, self.probabilities, strict=True)
        write_table(
            file,
            [*COLUMNS, *(f"p_{name}" for name in self.classes)],
            ([*text, *(f"{p:.7g}" for p in (row.max(), *row))] for *text, row in rows),
        )
