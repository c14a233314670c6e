"""`predict`: classify files and folders."""

import csv
import logging
from collections.abc import Sequence
from pathlib import Path

from fibonet.errors import FibonetError, some
from fibonet.inference.loading import load_predictor
from fibonet.runs.folder import RunFolder
from fibonet.runs.predictions import COLUMNS, MARK_COLUMN, Predictions
from fibonet.storage import PathLike, as_paths
from fibonet.tables import one_line

log = logging.getLogger(__name__)


def predict(
    run: PathLike,
    inputs: PathLike | Sequence[PathLike],
    output: PathLike | None = None,
    accelerator: str = "auto",
) -> Predictions:
    """Classify files, and folders with all that is below them.

    Unreadable files raise an error that names them, after the others have been written to `output`.
    """
    target = Path(output).expanduser() if output else None
    if target:
        _require_replaceable(target)
    given = as_paths(inputs)
    # Before the model, which takes seconds to load.
    if absent := [path for path in given if not (path.exists() or "#" in path.name)]:
        raise FibonetError(f"{absent[0]} does not exist. Give files or folders.")
    predictor = load_predictor(run, accelerator)
    paths, probabilities, unfamiliar, complaint = predictor.answer(given)
    predictions = Predictions(
        paths, [""] * len(paths), predictor.classes, probabilities, unfamiliar=unfamiliar
    )
    if odd := [path for path, flag in zip(paths, unfamiliar or (), strict=False) if flag]:
        log.warning("Unlike the training scans, so do not trust their classes: %s.", one_line(some(odd, 3)))
    if target and paths:
        predictions.save(target)
    if complaint:
        rest = f"\nThe other {len(paths)} are classified in {target}." if target and paths else ""
        raise FibonetError(complaint + rest)
    return predictions


def _require_replaceable(file: Path) -> None:
    """Only an earlier output of `predict`, with no labels or columns added, may be replaced."""
    run = RunFolder(file.parent)
    if file == run.predictions and (run.started or run.finished):
        raise FibonetError(f"{file} is the place of a run's test predictions. Choose another --output.")
    if not file.exists():
        return
    if not file.is_file():
        raise FibonetError(f"{file} is not a file. Give --output the name of a CSV file.")
    with file.open(encoding="utf-8", errors="replace", newline="") as existing:
        rows = csv.reader(existing)
        try:
            header = next(rows, list(COLUMNS))
            ours = tuple(name for name in header if name[:2] != "p_" and name != MARK_COLUMN) == COLUMNS
            untouched = ours and all(len(row) == len(header) and not row[1] for row in rows)
        except csv.Error:
            untouched = False
    if not untouched:
        raise FibonetError(f"{file} exists and holds more than predictions. Choose another --output.")
