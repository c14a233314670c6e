"""What a scoring command hands back, and how that goes into a run folder."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from fibonet.data.cache import CachedScans
from fibonet.data.manifest import Manifest
from fibonet.data.record import DataRecord
from fibonet.evaluation.report import render_report
from fibonet.inference.predictor import Predictor
from fibonet.runs.folder import RunFolder, versions
from fibonet.runs.predictions import Predictions
from fibonet.storage import write_text


@dataclass(frozen=True)
class Result:
    """Scores, and where they were written.

    Attributes:
        metrics: The content of `metrics.json`.
        predictions: The rows that were scored last; None when `fit` left the test set alone.
        folder: None when nothing was written.
    """

    metrics: dict[str, Any]
    predictions: Predictions | None
    folder: Path | None


def describe(data: DataRecord, notes: list[str]) -> dict[str, Any]:
    """The entries of `metrics.json` that are not scores."""
    return versions() | {
        "classes": data.classes,
        "preprocessing": asdict(data.preprocessing),
        "split": dict(data.split),
        "notes": notes,
    }


def predict_rows(
    predictor: Predictor, manifest: Manifest, scans: CachedScans, rows: Sequence[int]
) -> Predictions:
    return Predictions(
        paths=[manifest.scans[row].path for row in rows],
        labels=[manifest.scans[row].label for row in rows],
        classes=predictor.classes,
        probabilities=predictor.predict_images(scans.images(row) for row in rows),
    )


def save_result(run: RunFolder, metrics: dict[str, Any], predictions: Predictions | None) -> Result:
    if predictions is not None:
        predictions.save(run.predictions)
    write_text(run.report, render_report(metrics))
    run.write_metrics(metrics)
    return Result(metrics, predictions, run.path)
