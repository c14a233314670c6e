"""`report.html`: one page with no script and no outside file."""

from typing import Any

import jinja2

from fibonet.data.catalogue import english_names
from fibonet.evaluation.metrics import PER_CLASS

PART_NAMES = {"val": "Validation", "test": "Test"}


def headline(part: str, scores: dict[str, Any]) -> str:
    return (
        f"{PART_NAMES[part]} accuracy {scores['accuracy']:.3f} on {scores['images']} images "
        f"(balanced {scores['balanced_accuracy']:.3f}, macro F1 {scores['f1_macro']:.3f})"
    )


def render_report(metrics: dict[str, Any]) -> str:
    """`metrics` is the content of `metrics.json`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fibonet.evaluation", "."),
        autoescape=True,
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["score"] = lambda value: "–" if value is None else f"{value:.3f}"
    parts = [part for part in ("test", "val") if part in metrics]
    return environment.get_template("report.html.jinja").render(
        metrics=metrics,
        headlines=[headline(part, metrics[part]) for part in parts],
        part_name=PART_NAMES[parts[0]],
        scores=metrics[parts[0]],
        names=english_names(metrics["classes"]),
        columns=PER_CLASS,
    )
