"""`predictions.csv` and `patients.csv`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fibonet.errors import FibonetError
from fibonet.tables import read_table, write_table

COLUMNS = ("path", "label", "prediction", "confidence")
PATIENT_COLUMN = "patient"
SERIES_COLUMNS = ("repeat", "fold")
PREDICT_COLUMNS = ("unfamiliar", "tumour_found", "tumour_pixels", "tumour_mm2", "outline")

Probabilities = NDArray[np.float32]
RepeatAndFold = tuple[int, int]


@dataclass(frozen=True)
class Predictions:
    """One row for each of `paths`. A label is '' where it is not known.

    Attributes:
        places: The repeat and fold of each row, when the runs of a series are pooled.
        unfamiliar: From `predict`: whether each input is unlike the training scans.
        tumour_found: From `predict` with a model that locates, as are the areas.
        tumour_mm2: None for an input whose spacing is not known.
        outlines: From `predict --outlines`: each row's mask, relative to that folder.
        healthy: The classes for which no tumour should be found.
        patients: From `predict`, where they are known: one answer for each, with their names as `paths`.
    """

    paths: list[str]
    labels: list[str]
    classes: list[str]
    probabilities: Probabilities
    places: list[RepeatAndFold] | None = None
    unfamiliar: list[bool] | None = None
    tumour_found: list[bool] | None = None
    tumour_pixels: list[int] | None = None
    tumour_mm2: list[float | None] | None = None
    outlines: list[str] | None = None
    healthy: Sequence[str] = ()
    patients: Predictions | None = None

    @property
    def predicted(self) -> list[str]:
        return [self.classes[index] for index in self.probabilities.argmax(axis=1)]

    @property
    def lack_their_tumour(self) -> list[bool]:
        """For each row, whether its class names a tumour that the locator does not find."""
        rows = zip(self.predicted, self.tumour_found or [True] * len(self.paths), strict=True)
        return [not is_found and name not in self.healthy for name, is_found in rows]

    @property
    def targets(self) -> NDArray[np.intp]:
        """The labels as columns of `probabilities`."""
        numbers = {name: number for number, name in enumerate(self.classes)}
        return np.array([numbers[label] for label in self.labels], np.intp)

    @property
    def right(self) -> NDArray[np.bool_]:
        return self.probabilities.argmax(axis=1) == self.targets

    def in_order(self) -> Predictions:
        """By repeat, fold and path, however a spreadsheet has sorted the file."""
        rows = sorted(
            range(len(self.paths)), key=lambda row: (self.places and self.places[row], self.paths[row])
        )
        paths = [self.paths[row] for row in rows]
        labels = [self.labels[row] for row in rows]
        places = self.places and [self.places[row] for row in rows]
        return Predictions(paths, labels, self.classes, self.probabilities[rows], places)

    def save(self, file: Path, key: str = COLUMNS[0]) -> None:
        """`key` heads the column of `paths`."""
        extras: dict[str, Sequence[object]] = {}
        if self.places:
            extras |= zip(SERIES_COLUMNS, zip(*self.places, strict=True), strict=True)
        columns = self.unfamiliar, self.tumour_found, self.tumour_pixels, self.tumour_mm2, self.outlines
        for name, values in zip(PREDICT_COLUMNS, columns, strict=True):
            if values is not None:
                extras[name] = [_cell(value) for value in values]
        rows = zip(self.paths, self.labels, self.predicted, self.probabilities, *extras.values(), strict=True)
        write_table(
            file,
            [key, *COLUMNS[1:], *(f"p_{name}" for name in self.classes), *extras],
            (
                [path, label, guess, *(f"{p:.7g}" for p in (row.max(), *row)), *rest]
                for path, label, guess, row, *rest in rows
            ),
        )

    @classmethod
    def load(cls, file: Path) -> Predictions:
        table = read_table(file, dict.fromkeys((*COLUMNS, *SERIES_COLUMNS), ()), required=("path", "label"))
        rows = list(table.rows.values())
        columns = {name[2:]: list(cells.values()) for name, cells in table.others.items() if name[:2] == "p_"}
        try:
            probabilities = np.array(list(columns.values()), np.float32).T
            places = [(int(row["repeat"]), int(row["fold"])) for row in rows] if "fold" in rows[0] else None
            if not {row["label"] for row in rows} <= set(columns) or not np.isfinite(probabilities).all():
                raise ValueError
        except (ValueError, KeyError) as error:
            raise FibonetError(
                f"{file} is damaged. `fibonet test RUN --output DIR` writes the predictions again."
            ) from error
        paths, labels = ([row[name] for row in rows] for name in ("path", "label"))
        return cls(paths, labels, list(columns), probabilities, places)

    @classmethod
    def pooled(cls, members: Mapping[RepeatAndFold, Predictions]) -> Predictions:
        return cls(
            paths=[path for member in members.values() for path in member.paths],
            labels=[label for member in members.values() for label in member.labels],
            classes=next(iter(members.values())).classes,
            probabilities=np.concatenate([member.probabilities for member in members.values()]),
            places=[place for place, member in members.items() for _ in member.paths],
            healthy=next(iter(members.values())).healthy,
        )


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.7g}"
    return "" if value is None else str(value)
