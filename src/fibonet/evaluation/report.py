"""A run's `report.html`, and its figures as files."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fibonet.data.catalogue import english_names
from fibonet.evaluation import figures
from fibonet.evaluation.metrics import PER_CLASS
from fibonet.evaluation.pages import data_uri, render_page, scan_pictures
from fibonet.evaluation.report_tables import report_tables
from fibonet.evaluation.scoring import Trial
from fibonet.evaluation.wording import PART_NAMES, details, headline
from fibonet.runs.curves import Curves
from fibonet.runs.folder import METHOD_FIGURES, RunFolder
from fibonet.runs.heat_history import read_heat
from fibonet.storage import write_text

_MISTAKES = 18
_PICTURE_SIZE = 192


def write_report(run: RunFolder, metrics: dict[str, Any], trial: Trial, curves: Sequence[Curves]) -> None:
    """`metrics` is the content of `metrics.json`; `trial` is the test set's, if that was scored."""
    part, *other_parts = (part for part in ("test", "val") if part in metrics)
    scores, names = metrics[part], english_names(metrics["classes"])
    areas = [scores["per_class"][label]["auc"] for label in metrics["classes"]]
    with figures.house_style():
        drawn = {
            "confusion": figures.confusion_matrix(scores["confusion_matrix"], names),
            "roc": figures.roc_curves(trial.predictions, names, areas),
            "reliability": figures.reliability_diagram(trial.predictions),
        } | ({"curves": figures.learning_curves(curves)} if curves else {})
        images = {name: figures.save_figure(figure, run.figures / name) for name, figure in drawn.items()}
    own = {name: run.figures / f"{name}.png" for name in METHOD_FIGURES}
    heat = read_heat(run)
    page = render_page(
        "run",
        metrics=metrics,
        part=part,
        part_name=PART_NAMES[part],
        headline=headline(part, scores),
        details=details(metrics, part) + [f"{headline(other, metrics[other])}." for other in other_parts],
        scores=scores,
        names=names,
        columns=PER_CLASS,
        figures={name: data_uri(png, "png") for name, png in images.items() if name != "confusion"},
        tables=report_tables(metrics, part),
        method_figures=[data_uri(file.read_bytes(), "png") for file in own.values() if file.is_file()],
        heat=heat,
        heat_rows={name: data_uri(png, "png") for name, png in heat.rows.items()} if heat else {},
        mistakes=_confident_mistakes(trial, names),
    )
    write_text(run.report, page)


def _confident_mistakes(trial: Trial, names: Sequence[str]) -> list[dict[str, Any]]:
    """One from each group, or a single series of slices could fill the gallery."""
    predictions, groups = trial.predictions, trial.groups
    targets, guesses = predictions.targets, predictions.probabilities.argmax(axis=1)
    confidences = predictions.probabilities.max(axis=1)
    worst: dict[int, int] = {}
    for row in np.argsort(-confidences, kind="stable").tolist():
        if guesses[row] != targets[row] and len(worst) < _MISTAKES:
            worst.setdefault(groups[row], row)
    files = {row: trial.items[row].picture for row in worst.values()}
    pictures = scan_pictures(filter(None, files.values()), _PICTURE_SIZE, trial.items[0].version)
    return [
        {
            "picture": file and pictures.get(file),
            "path": predictions.paths[row],
            "label": names[targets[row]],
            "prediction": names[guesses[row]],
            "confidence": confidences[row],
        }
        for row, file in files.items()
    ]
