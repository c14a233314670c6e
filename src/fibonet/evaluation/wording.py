"""Scores as text, in sentences and in tables: the same in the terminal and in files."""

import io
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from fibonet.tables import one_line, write_rows

Rows = Sequence[Mapping[str, Any]]

SUFFIXES = {"csv": "csv", "md": "markdown", "tex": "latex"}
PART_NAMES = {"val": "Validation", "test": "Test"}
RATES = {"accuracy": "Accuracy", "recall": "Recall", "precision": "Precision", "f1": "F1"}
CLASS_RATES = {"recall": "Sensitivity", "specificity": "Specificity", "auc": "AUC"}
TREATMENTS = {
    "none": "untreated",
    "pca": "min-max and PCA",
    "smote": "SMOTE",
    "all": "min-max, PCA and SMOTE",
}
_HEADINGS = {
    "val_accuracy": "Val. acc.",
    "test_images": "Images",
    "balanced_accuracy": "Balanced",
    "f1_macro": "Macro F1",
    "auc_macro": "AUC",
    "calibration_error": "ECE",
    "pixel_matcher": "Matcher",
    "peak_in_tumour": "Peak in tumour",
    "heat_share": "Share of heat",
    "f1": "F1",
    "AUC": "AUC",
    "p": "p",
    "p_holm": "p, Holm",
}
_CSV_ONLY = ("epochs", "precision_macro", "recall_macro")
_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a row, these would be read as arguments of the line break before it.
    "[": "{[}",
    "*": "{*}",
    "×": r"$\times$",
    "–": "--",
}
_FEW_GROUPS = 20


def number(value: float | None) -> str:
    return "–" if value is None else f"{value:.3f}"


def span(interval: Sequence[float] | None) -> str:
    return f"{interval[0]:.3f} to {interval[1]:.3f}" if interval else "–"


def headline(part: str, scores: Mapping[str, Any]) -> str:
    if "images" not in scores:
        return f"{PART_NAMES[part]} accuracy {scores['accuracy']:.3f}, as the mean over the runs"
    scored = f"{scores['images']} {scores.get('unit', 'images')}"
    if scores.get("predictions", 0) > scores["images"]:
        scored = f"{scores['predictions']} predictions of {scored}"
    line = f"{PART_NAMES[part]} accuracy {_accuracy(scores)} on {scored}"
    if baseline := scores.get("pixel_matcher"):
        line += f"; matching pixels scores {baseline['accuracy']:.3f}"
    return line


def patient_headline(part: str, scores: Mapping[str, Any]) -> str | None:
    if not (patients := scores.get("patients")):
        return None
    name, count = PART_NAMES[part].lower(), patients["count"]
    line = f"By patient, {name} accuracy {_accuracy(patients)} on {count} patients"
    return f"{line}, without {mixed} who have several labels" if (mixed := patients.get("left_out")) else line


def details(metrics: Mapping[str, Any], part: str) -> list[str]:
    """What a reader needs beside the headline."""
    scores = metrics[part]
    lines = _tumour_lines(scores)
    if voters := scores.get("voters"):
        members = {name: rates for name, rates in voters["scores"].items() if name != "vote"}
        alone = (f"{name} {rates['accuracy']:.3f}" for name, rates in members.items())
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


def as_text(rows: Rows) -> str:
    return "\n".join("  ".join(cells).rstrip() for cells in _aligned(rows, str))


def as_csv(rows: Rows) -> str:
    text = io.StringIO()
    write_rows(text, list(rows[0]), (list(row.values()) for row in rows))
    return text.getvalue().removesuffix("\n")


def as_markdown(rows: Rows) -> str:
    header, *body = _aligned(rows, lambda text: re.sub(r"([\\`*_\[\]<>|&~$!])", r"\\\1", text))
    rule = [
        "-" * len(cell) + ("-" if left else ":") for cell, left in zip(header, _is_text(rows), strict=True)
    ]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *body))


def as_latex(rows: Rows) -> str:
    """A `tabular` that needs no package."""
    escapes = str.maketrans(_LATEX)
    header, *body = (
        f"{' & '.join(cells)} \\\\" for cells in _aligned(rows, lambda text: text.translate(escapes))
    )
    columns = "".join("l" if left else "r" for left in _is_text(rows))
    return "\n".join(
        [f"\\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}"]
    )


FORMATS = {"text": as_text, "csv": as_csv, "markdown": as_markdown, "latex": as_latex}


def _tumour_lines(scores: Mapping[str, Any]) -> list[str]:
    lines, outlines = [], scores.get("outlines", {})
    if "patient_dice" in outlines:
        dice = _with_interval(outlines["patient_dice"], outlines["intervals"]["patient_dice"])
        lines.append(f"Outlines by patient: Dice {dice}, over all the slices of each.")
    if "slice_auc" in outlines:
        area = _with_interval(outlines["slice_auc"], outlines["intervals"]["slice_auc"])
        lines.append(f"Tumour in a slice: AUC {area} on {outlines['images']['slice_auc']} slices.")
    if "dice" in outlines:
        lines.append(
            f"Outlines: Dice {_with_interval(outlines['dice'], outlines['intervals']['dice'])} on "
            f"{outlines['images']['dice']} tumours, of which {outlines['missed']:.1%} are not found."
        )
    if "false_alarm" in outlines:
        count = outlines["images"]["false_alarm"]
        lines.append(
            f"A tumour is outlined on {outlines['false_alarm']:.1%} of the {count} scans without one."
        )
    if blanked := scores.get("tumour_blanked"):
        remaining = _with_interval(blanked["accuracy"], blanked["interval"])
        lines.append(
            f"With the tumour blanked, the accuracy on {blanked['images']} images goes from "
            f"{blanked['accuracy_unblanked']:.3f} to {remaining}."
        )
    if count := scores.get("unusable_masks"):
        lines.append(f"{count} mask(s) are unreadable or do not fit their scan, and so are not scored.")
    if count := scores.get("learnt_by_finder"):
        lines.append(
            f"The finder has learnt the masks of {count} of these scans, which may flatter the scores."
        )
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
    return _with_interval(scores["accuracy"], scores.get("intervals", {}).get("accuracy"))


def _with_interval(value: float, interval: Sequence[float] | None) -> str:
    return f"{value:.3f}" + (f" (95% interval {span(interval)})" if interval else "")


def _columns(rows: Rows) -> list[str]:
    shown = (
        key for key in rows[0] if not key.endswith(("_low", "_high", "_weighted")) and key not in _CSV_ONLY
    )
    return [key for key in shown if any(row[key] is not None for row in rows)]


def _is_text(rows: Rows) -> list[bool]:
    return [all(isinstance(row[key], str | None) for row in rows) for key in _columns(rows)]


def _aligned(rows: Rows, escaped: Callable[[str], str]) -> list[list[str]]:
    columns = []
    for key, left in zip(_columns(rows), _is_text(rows), strict=True):
        heading = _HEADINGS.get(key, key.capitalize() if key.isalpha() else key)
        if f"{key}_low" in rows[0]:
            heading += " (95% interval)"
        cells = [escaped(text) for text in (heading, *(_cell(row, key) for row in rows))]
        width = max(map(len, cells))
        columns.append([cell.ljust(width) if left else cell.rjust(width) for cell in cells])
    return [list(cells) for cells in zip(*columns, strict=True)]


def _cell(row: Mapping[str, Any], key: str) -> str:
    value = row[key]
    if value is None:
        return "–"
    if isinstance(value, str):
        return one_line(value)
    if isinstance(value, int) or key == "seconds":
        return f"{value:,.0f}"
    if key in ("p", "p_holm"):
        return f"{value:.3f}" if value >= 0.001 else "<0.001"
    style = "+.3f" if "versus" in row else ".3f"
    if row.get(f"{key}_low") is None:
        return f"{value:{style}}"
    return f"{value:{style}} ({row[f'{key}_low']:{style}} to {row[f'{key}_high']:{style}})"
