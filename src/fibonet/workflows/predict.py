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
from fibonet.inference.patients import predicted_patients
from fibonet.inference.predictor import Finding
from fibonet.readers.inputs import require_present
from fibonet.runs.folder import RunFolder
from fibonet.runs.predictions import COLUMNS, PATIENT_COLUMN, PREDICT_COLUMNS, Predictions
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

    `outlines` is a folder for a mask of the tumour in each input. Where patients are known, `patients.csv`
    is written beside `output`, and the result has them as `patients`.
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
    source = data.source if (data := getattr(predictor, "data", None)) else None
    if folder and source:
        # A later run would take the outlines for scans.
        require_outside(folder, source.root, "--outlines")
    answers = predictor.answer(given, folder)
    paths, probabilities, unfamiliar, complaint, findings, _ = answers
    ways = (source.patient_pattern, source.label_column) if source else (None, None)
    patients = predicted_patients(answers, predictor.classes, given, *ways)
    predictions = Predictions(
        paths,
        [""] * len(paths),
        predictor.classes,
        probabilities,
        unfamiliar=unfamiliar,
        healthy=predictor.healthy,
        patients=patients,
    )
    if findings is not None:
        predictions = _with_findings(predictions, findings, are_written=folder is not None)
    _warn("Unlike the training scans", paths, unfamiliar or ())
    # Most slices of a patient show no tumour.
    wholes = replace(patients, healthy=predictor.healthy) if patients else predictions
    _warn("No tumour found", wholes.paths, wholes.lack_their_tumour)
    if target and paths:
        beside = _patients_file(target)
        predictions.save(target)
        if patients:
            _require_replaceable(beside, PATIENT_COLUMN)
            patients.save(beside, PATIENT_COLUMN)
            names = one_line(some(patients.paths, 3))
            log.info("%s has one answer for each of %d patient(s): %s.", beside, len(patients.paths), names)
        elif beside.exists():
            log.warning("%s is of earlier inputs, as the patients of these are not known.", beside)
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


def _patients_file(target: Path) -> Path:
    """`patients.csv`, unless that is the user's own, a run's, or another table's."""
    run = RunFolder(target.parent)
    plain, named = run.patients, target.with_name(f"{target.stem}_{run.patients.name}")
    is_free = not plain.exists() or (target.exists() and _is_own_output(plain, PATIENT_COLUMN))
    is_taken = plain.name == target.name.casefold() or run.started or run.finished or named.exists()
    return plain if is_free and not is_taken else named


def _require_replaceable(file: Path, key: str = COLUMNS[0]) -> None:
    run = RunFolder(file.parent)
    if file in (run.predictions, run.patients) and (run.started or run.finished):
        raise FibonetError(f"{file} is the place of a run's test predictions. Choose another --output.")
    if file.exists() and not file.is_file():
        raise FibonetError(f"{file} is not a file. Give --output the name of a CSV file.")
    if file.exists() and not _is_own_output(file, key):
        raise FibonetError(f"{file} exists and holds more than predictions. Choose another --output.")


def _is_own_output(file: Path, key: str) -> bool:
    """An earlier output of `predict`, with no labels or columns added."""
    columns = [key, *COLUMNS[1:]]
    with file.open(encoding="utf-8", errors="replace", newline="") as existing:
        rows = csv.reader(existing)
        try:
            header = next(rows, columns)
            ours = [name for name in header if name[:2] != "p_" and name not in PREDICT_COLUMNS] == columns
            return ours and all(len(row) == len(header) and not row[1] for row in rows)
        except csv.Error:
            return False
