"""Scores in words, the same in the terminal and in the report."""

from collections.abc import Mapping, Sequence
from typing import Any

PART_NAMES = {"val": "Validation", "test": "Test"}
TREATMENTS = {
    "none": "untreated",
    "pca": "min-max and PCA",
    "smote": "SMOTE",
    "all": "min-max, PCA and SMOTE",
}
_FEW_GROUPS = 20


def number(value: float | None) -> str:
    return "–" if value is None else f"{value:.3f}"


def span(interval: Sequence[float] | None) -> str:
    return f"{interval[0]:.3f} to {interval[1]:.3f}" if interval else "–"


def headline(part: str, scores: Mapping[str, Any]) -> str:
    if "images" not in scores:
        return f"{PART_NAMES[part]} accuracy {scores['accuracy']:.3f}, as the mean over the runs"
    matcher = scores.get("pixel_matcher")
    count = scores.get("predictions", scores["images"])
    images = (
        f"{count} predictions of " if count > scores["images"] else ""
    ) + f"{scores['images']} {scores.get('unit', 'images')}"
    return f"{PART_NAMES[part]} accuracy {_accuracy(scores)} on {images}" + (
        f"; matching pixels scores {matcher['accuracy']:.3f}" if matcher else ""
    )


def details(metrics: Mapping[str, Any], part: str) -> list[str]:
    """What a reader needs beside the headline."""
    scores, lines = metrics[part], []
    if patients := scores.get("patients"):
        lines.append(f"By patient: {_accuracy(patients)}, on {patients['count']} patients.")
    if voters := scores.get("voters"):
        alone = (f"{name} {own['accuracy']:.3f}" for name, own in voters["scores"].items() if name != "vote")
        lines.append(f"The vote's members alone: {', '.join(alone)}.")
    if series := metrics.get("series", {}).get(part):
        lines.append(
            f"Over the {len(metrics['series']['runs'])} runs: mean {series['mean']['accuracy']:.3f}, "
            f"standard deviation {number(series['std']['accuracy'])}."
        )
    if gap := _validation_gap(metrics):
        lines.append(gap)
    if scores.get("groups", _FEW_GROUPS) < _FEW_GROUPS:
        lines.append(f"With only {scores['groups']} independent group(s), intervals may be too narrow.")
    return lines


def _validation_gap(metrics: Mapping[str, Any]) -> str | None:
    """Why the validation accuracy is not the one that training showed for the same epoch."""
    training = metrics.get("training", {})
    shown = training.get("val_accuracy")
    if shown is None or "val" not in metrics or metrics["split"]["kind"] == "other":
        return None
    if number(shown) == number(metrics["val"]["accuracy"]) and training["epoch"] == training["epochs"]:
        return None
    causes = ["without flip averaging"] if metrics.get("flip_average") else []
    if training["precision"] != "32-true":
        causes.append(f"in {training['precision']} precision")
    line = f"Scores are of epoch {training['epoch']}, whose val/accuracy in training was {number(shown)}"
    return f"{line}, as that is computed {' and '.join(causes)}." if causes else f"{line}."


def _accuracy(scores: Mapping[str, Any]) -> str:
    interval = scores.get("intervals", {}).get("accuracy")
    return f"{scores['accuracy']:.3f}" + (f" (95% interval {span(interval)})" if interval else "")
