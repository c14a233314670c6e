"""`predict`: classify files and folders."""

import csv
import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

from fibonet.errors import FibonetError, some
from fibonet.inference.loading import load_predictor
from fibonet.inference.outline_files import require_room
from fibonet.inference.predictor import Finding
from fibonet.readers.inputs import require_present
from fibonet.runs.folder import RunFolder
from fibonet.runs.predictions import COLUMNS, PREDICT_COLUMNS, Predictions
from fibonet.storage import PathLike, as_paths, require_outside
from fibonet.tables import one_line

log = logging.getLogger(__name__)


def predict(
    run: PathLike,
    inputs: PathLike | Sequence[PathLike],
    output: PathLike | None = None,
    accelerator: str = "auto",
    outlines: PathLike | None = None,
) -> Predictions:
    """Classify files, and folders with all that is below them.

    `outlines` is a folder for a mask of the tumour in each input.
    Unreadable files raise an error that names them, after the others have been written to `output`.
    """
    target = Path(output).expanduser() if output else None
    if target:
        _require_replaceable(target)
    given = as_paths(inputs)
    # Before the model, which takes seconds to load.
    require_present(given)
    folder = Path(outlines).expanduser() if outlines else None
    if folder:
        require_room(folder, given, set())
        if target and folder.resolve().is_relative_to(target.resolve()):
            raise FibonetError(f"{target} cannot be the table and hold the outlines. Give two names.")
    predictor = load_predictor(run, accelerator)
    if folder and not predictor.locates:
        raise FibonetError(
            f"{run} has no locator, so it draws no outlines. "
            "Train a network on scans with masks, or with --finder shipped."
        )
    if folder and (data := getattr(predictor, "data", None)):
        # A later run would take the outlines for scans.
        require_outside(folder, data.source.root, "--outlines")
    paths, probabilities, unfamiliar, complaint, findings, _ = predictor.answer(given, folder)
    predictions = Predictions(
        paths,
        [""] * len(paths),
        predictor.classes,
        probabilities,
        unfamiliar=unfamiliar,
        healthy=predictor.healthy,
    )
    if findings is not None:
        predictions = _with_findings(predictions, findings, are_written=folder is not None)
    _warn("Unlike the training scans", paths, unfamiliar or ())
    _warn("No tumour found", paths, predictions.lack_their_tumour)
    if target and paths:
        predictions.save(target)
    if complaint:
        rest = f"\nThe other {len(paths)} are classified in {target}." if target and paths else ""
        raise FibonetError(complaint + rest)
    return predictions


def _with_findings(predictions: Predictions, findings: Sequence[Finding], are_written: bool) -> Predictions:
    return replace(
        predictions,
        tumour_found=[finding.is_found for finding in findings],
        tumour_pixels=[finding.pixels for finding in findings],
        tumour_mm2=[finding.mm2 for finding in findings],
        outlines=[finding.outline for finding in findings] if are_written else None,
    )


def _warn(reason: str, paths: Sequence[str], flags: Sequence[bool]) -> None:
    if marked := list(compress(paths, flags)):
        log.warning("%s, so do not trust their classes: %s.", reason, one_line(some(marked, 3)))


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
            ours = (
                tuple(name for name in header if name[:2] != "p_" and name not in PREDICT_COLUMNS) == COLUMNS
            )
            untouched = ours and all(len(row) == len(header) and not row[1] for row in rows)
        except csv.Error:
            untouched = False
    if not untouched:
        raise FibonetError(f"{file} exists and holds more than predictions. Choose another --output.")
