"""A run's `report.html`: its tables, its gallery of mistakes, and its figures, also saved as files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from fibonet.data.manifests.catalogue import english_names
from fibonet.evaluation import figures
from fibonet.evaluation.doubtful_labels import DoubtfulLabels
from fibonet.evaluation.flow import REASONS
from fibonet.evaluation.methods import methods_paragraph, unit_of
from fibonet.evaluation.metrics import PER_CLASS
from fibonet.evaluation.pages import data_uri, render_page, scan_pictures
from fibonet.evaluation.scoring import ScoredSet
from fibonet.evaluation.wording import (
    CLASS_RATES,
    PART_NAMES,
    RATES,
    TREATMENTS,
    details,
    headline,
    patient_headline,
)
from fibonet.runs.folder import METHOD_FIGURES, RunFolder
from fibonet.runs.history import Curves, read_heat
from fibonet.storage import write_text

_VOTE_RATES = {"accuracy": "Accuracy", "sensitivity": "Sensitivity", "specificity": "Specificity"}
_PARTS = {"train": "Training", **PART_NAMES}
_SERIES_PARTS = {
    "train": "Only ever trained on",
    "val": "Validated on, but never in a test set",
    "test": "In the test set of at least one run",
}
_MISTAKES = 18
_DOUBTFUL_SHEETS = 12
_PICTURE_SIZE = 192


@dataclass(frozen=True)
class ScoreTable:
    """With `shaded`, its cells darken from its lowest value to its highest."""

    title: str
    note: str
    columns: list[str]
    rows: dict[str, list[float | None]]
    shaded: bool = True

    def shade(self, value: float | None) -> float:
        values = [cell for row in self.rows.values() for cell in row if cell is not None]
        span = max(values) - min(values)
        return round(0.7 * ((value - min(values)) / span) ** 2, 2) if self.shaded and value and span else 0


def write_report(
    run: RunFolder,
    metrics: dict[str, Any],
    scored_set: ScoredSet,
    curves: Sequence[Curves],
    doubts: DoubtfulLabels | None,
) -> None:
    """`metrics` is the content of `metrics.json`; `scored_set` is the test set's, if that was scored."""
    part, *other_parts = (part for part in ("test", "val") if part in metrics)
    scores, names = metrics[part], english_names(metrics["classes"])
    areas = [scores["per_class"][label]["auc"] for label in metrics["classes"]]
    with figures.house_style():
        drawn = {
            "confusion": figures.confusion_matrix(scores["confusion_matrix"], names),
            "roc": figures.roc_curves(scored_set.predictions, names, areas),
            "reliability": figures.reliability_diagram(scored_set.predictions),
        }
        if curves:
            drawn["curves"] = figures.learning_curves(curves)
        images = {name: figures.save_figure(figure, run.figures / name) for name, figure in drawn.items()}
    method_files = [run.figures / f"{name}.png" for name in METHOD_FIGURES]
    heat = read_heat(run)
    page = render_page(
        "run",
        metrics=metrics,
        part=part,
        part_name=PART_NAMES[part],
        headline=headline(part, scores),
        patient_headline=patient_headline(part, scores),
        class_rates=CLASS_RATES,
        details=details(metrics, part) + [f"{headline(other, metrics[other])}." for other in other_parts],
        scores=scores,
        names=names,
        columns=PER_CLASS,
        figures={name: data_uri(png, "png") for name, png in images.items() if name != "confusion"},
        tables=_tables(metrics, part),
        method_figures=[data_uri(file.read_bytes(), "png") for file in method_files if file.is_file()],
        heat=heat,
        heat_rows={name: data_uri(png, "png") for name, png in heat.rows.items()} if heat else {},
        mistakes=_confident_mistakes(scored_set, names),
        doubtful=_doubtful_sheets(doubts, dict(zip(metrics["classes"], names, strict=True)))
        if doubts
        else None,
        **_methods(metrics),
    )
    write_text(run.report, page)


def write_unscored_report(run: RunFolder, metrics: dict[str, Any], curves: Sequence[Curves]) -> None:
    """For a model that has learnt every scan."""
    with figures.house_style():
        drawn = figures.save_figure(figures.learning_curves(curves), run.figures / "curves")
    page = render_page(
        "unscored", metrics=metrics, scores=None, curves=data_uri(drawn, "png"), **_methods(metrics)
    )
    write_text(run.report, page)


def _methods(metrics: Mapping[str, Any]) -> dict[str, Any]:
    """The values of `methods.html.jinja`."""
    return {
        "methods": methods_paragraph(metrics),
        "unit": unit_of(metrics),
        "reasons": REASONS,
        "parts": _PARTS,
        "series_parts": _SERIES_PARTS,
        "record": {name: text for name, text in _record(metrics).items() if text},
    }


def _record(metrics: Mapping[str, Any]) -> dict[str, str | None]:
    def listed(versions: Mapping[str, str]) -> str:
        return ", ".join(f"{name} {version}" for name, version in versions.items())

    facts, split = metrics["facts"], metrics["split"]
    data, software = facts.get("scored_data") or facts.get("data", {}), facts.get("software", {})
    seeds = {"split": facts.get("split", {}).get("seed"), "model": (facts.get("model") or {}).get("seed")}
    given = ", ".join(f"{seed} for the {what}" for what, seed in seeds.items() if seed is not None)
    is_repeated = facts.get("split", {}).get("repeats", 1) > 1
    return {
        "Data": data.get("name"),
        "Labels from": data.get("labels_from"),
        "Patients from": data.get("patients_from"),
        "Split": split["description"],
        "Fingerprint of the split": split.get("identity"),
        "Seeds": f"{given}, in the first repeat" if is_repeated else given,
        "Trained with": listed(software),
        "Scored with": None
        if metrics["versions"].items() <= software.items()
        else listed(metrics["versions"]),
    }


def _tables(metrics: Mapping[str, Any], part: str) -> list[ScoreTable]:
    """Those that only some methods have: of a vote, a search, or a contest of classifiers."""
    tables = []
    if voters := metrics[part].get("voters"):
        rows = {name: [rates[key] for key in _VOTE_RATES] for name, rates in voters["scores"].items()}
        note = _positive(voters)
        tables.append(
            ScoreTable("The vote and its members", note, list(_VOTE_RATES.values()), rows, shaded=False)
        )
    if search := metrics.get("search"):
        tables += _search_tables(search)
    if grading := metrics.get("grading"):
        grader = next(row["classifier"] for row in grading["ranking"] if row["p"] is None)
        columns = RATES | {"balanced_accuracy": "Balanced", "p_holm": "p"}
        rows = {row["classifier"]: [row[key] for key in columns] for row in grading["ranking"]}
        note = f"{_positive(grading)} p is from a paired test against {grader}, with Holm's correction."
        tables.append(ScoreTable("All classifiers", note, list(columns.values()), rows, shaded=False))
    return tables


def _positive(entry: Mapping[str, Any]) -> str:
    return (
        f"The positive class is {entry['positive']}."
        if entry["positive"]
        else "Rates are averaged over the classes."
    )


def _search_tables(search: Mapping[str, Any]) -> list[ScoreTable]:
    sets: dict[str, list[Any]] = {}
    for candidate in search["candidates"]:
        if candidate["voters"] > 1:
            kind = "Votes"
        elif len(candidate["extractors"]) > 1:
            kind = "Joined features"
        else:
            kind = "Extractors"
        sets.setdefault(f"{kind}, {TREATMENTS[candidate['treatment']]}", []).append(candidate)
    tables = [_accuracy_table(title, candidates, search["top"]) for title, candidates in sets.items()]
    note = "Milliseconds an image on the chosen features, on one thread and without the extraction."
    times = search["inference_ms"]
    return [
        *tables,
        ScoreTable("Inference time", note, list(times), {"ms": list(times.values())}, shaded=False),
    ]


def _accuracy_table(title: str, candidates: Sequence[Any], top: Sequence[str]) -> ScoreTable:
    cells: dict[str, dict[str, float]] = {}
    for candidate in candidates:
        features, classifier = " + ".join(candidate["extractors"]), candidate["classifier"]
        if features in top:
            features += " ★"
        row, column = (classifier, features) if candidate["voters"] > 1 else (features, classifier)
        cells.setdefault(row, {})[column] = candidate["accuracy"]
    columns = list(dict.fromkeys(column for scores in cells.values() for column in scores))
    rows = {name: [*map(scores.get, columns), fmean(scores.values())] for name, scores in cells.items()}
    return ScoreTable(
        title, "Validation accuracy. ★ marks the extractors that were joined.", [*columns, "Mean"], rows
    )


def _confident_mistakes(scored_set: ScoredSet, names: Sequence[str]) -> list[dict[str, Any]]:
    """One from each group, or a single series of slices could fill the gallery."""
    predictions, groups = scored_set.predictions, scored_set.groups
    targets, guesses = predictions.targets, predictions.probabilities.argmax(axis=1)
    confidences = predictions.probabilities.max(axis=1)
    worst: dict[int, int] = {}
    for row in np.argsort(-confidences, kind="stable").tolist():
        if guesses[row] != targets[row] and len(worst) < _MISTAKES:
            worst.setdefault(groups[row], row)
    files = {row: scored_set.items[row].picture for row in worst.values()}
    pictures = scan_pictures(filter(None, files.values()), _PICTURE_SIZE, scored_set.items[0].version)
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


def _doubtful_sheets(doubts: DoubtfulLabels, names: Mapping[str, str]) -> list[dict[str, Any]]:
    """Each sheet's scans are the doubtful one and then its neighbours."""
    manifest, worst = doubts.cohort.manifest, doubts.worst_of_each_group(_DOUBTFUL_SHEETS)
    sheets = [[manifest.scans[row] for row in (doubt.row, *neighbours)] for doubt, neighbours in worst]
    files = (manifest.folder / scan.path for scans in sheets for scan in scans)
    pictures = scan_pictures(files, _PICTURE_SIZE, doubts.cohort.preprocessing.version)
    return [
        {
            "suggestion": names[doubt.suggestion],
            "doubt": doubt.doubt,
            "scans": [(pictures.get(manifest.folder / s.path), names[s.label], s.path) for s in scans],
        }
        for (doubt, _), scans in zip(worst, sheets, strict=True)
    ]
