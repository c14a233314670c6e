"""What a scoring command hands back, and how that goes into a run folder."""

import logging
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from fibonet.data.manifests.manifest import Manifest
from fibonet.data.manifests.summary import understood
from fibonet.data.record import DataRecord
from fibonet.evaluation.doubtful_labels import DoubtfulLabels
from fibonet.evaluation.facts import gather_facts
from fibonet.evaluation.patients import patient_answers
from fibonet.evaluation.scoring import ScoredSet
from fibonet.plain import as_plain
from fibonet.runs.folder import RunFolder, versions
from fibonet.runs.history import read_curves
from fibonet.runs.predictions import PATIENT_COLUMN, Predictions

log = logging.getLogger(__name__)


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


def announce(data: DataRecord, manifest: Manifest, notes: list[str]) -> None:
    """`notes` may repeat the manifest's."""
    counts = ", ".join(f"{count} {part}" for part, count in data.split["images"].items() if count)
    split = f"Images: {counts}; {data.split['description']}"
    others = [note for note in notes if note not in manifest.notes]
    for line in [*understood(manifest), split, *others, *data.split["caveats"]]:
        log.info("%s", line)


def describe(data: DataRecord, notes: list[str]) -> dict[str, Any]:
    """The entries of `metrics.json` that are not scores."""
    return versions() | {
        "classes": data.classes,
        "preprocessing": asdict(data.preprocessing),
        "split": dict(data.split),
        "notes": notes,
    }


def save_result(
    run: RunFolder,
    metrics: dict[str, Any],
    scored_set: ScoredSet | None,
    save_predictions: bool = True,
    doubts: DoubtfulLabels | None = None,
    manifest: Manifest | None = None,
) -> Result:
    """`scored_set` is the test set's, or the validation set's without test scores, or None without any.

    `manifest` has the scans of the run's `split.csv`, and tells their patients and why some are excluded.
    """
    # Here, because matplotlib is slow to import and scores that are only printed need none of it.
    from fibonet.evaluation.report import write_report, write_unscored_report

    metrics = as_plain(metrics | {"facts": gather_facts(run, metrics, manifest)})
    predictions = scored_set.predictions if scored_set and save_predictions else None
    if predictions:
        predictions.save(run.predictions)
        if scored_set and (patients := patient_answers(scored_set)):
            patients.predictions.save(run.patients, PATIENT_COLUMN)
    if doubts:
        doubts.save(run.doubtful_labels)
    if scored_set:
        write_report(run, metrics, scored_set, read_curves(run), doubts)
    else:
        write_unscored_report(run, metrics, read_curves(run))
    run.write_metrics(metrics)
    return Result(metrics, predictions, run.path)
