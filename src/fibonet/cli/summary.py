"""The closing summary of a command."""

from collections.abc import Mapping
from textwrap import shorten
from typing import TYPE_CHECKING, Any

from fibonet.evaluation.wording import CLASS_RATES, as_text, details, headline, number, patient_headline
from fibonet.runs.folder import RunFolder
from fibonet.tables import one_line

if TYPE_CHECKING:
    from fibonet.evaluation.results import Result
    from fibonet.workflows.gradcam import Explanation
    from fibonet.workflows.sweep import Sweep

_RANKING = ("classifier", "accuracy", "accuracy_low", "accuracy_high", "recall", "precision", "f1", "p_holm")
# So that a summary fits a screen. The report has the rest.
_MOST_ROWS, _MOST_LETTERS = 5, 240


def print_result(result: Result) -> None:
    metrics = result.metrics
    if not metrics:
        print("The fast development run passed. Nothing was written.")
        return
    lines = [
        *_ranking(metrics),
        *_scores(metrics),
        *_model(metrics),
        f"Split: {metrics['split']['description']}",
    ]
    lines += [f"  {_shortened(line)}" for line in (*metrics["split"]["caveats"], *_notes(result))]
    if result.folder:
        lines.append(f"Files: {result.folder} (open report.html)")
    else:
        lines.append("Files: none written; --output DIR saves the scores, predictions and report")
    print("", *lines, sep="\n")


def _ranking(metrics: Mapping[str, Any]) -> list[str]:
    """The best, and the grader itself, which alone has no p."""
    if not (ranking := metrics.get("grading", {}).get("ranking")):
        return []
    shown = [row for place, row in enumerate(ranking) if place < _MOST_ROWS or row["p"] is None]
    lines = [as_text([{key: row[key] for key in _RANKING} for row in shown])]
    if len(shown) < len(ranking):
        place = next(place for place, row in enumerate(ranking, start=1) if row["p"] is None)
        lines.append(
            f"{ranking[place - 1]['classifier']} is number {place} of the {len(ranking)} in ranking.csv."
        )
    return [*lines, ""]


def _scores(metrics: Mapping[str, Any]) -> list[str]:
    parts = [part for part in ("test", "val") if part in metrics]
    if not parts:
        return []
    scores, lines = metrics[parts[0]], []
    if by_patient := patient_headline(parts[0], scores):
        lines += [by_patient, *(f"  {line}" for line in _patient_classes(scores["patients"]))]
    lines += [headline(parts[0], scores), f"  {_averages(scores)}"]
    lines += [f"  {_shortened(line)}" for line in (*details(metrics, parts[0]), *_sites(scores))]
    return lines + [headline(part, metrics[part]) for part in parts[1:]]


def _patient_classes(patients: Mapping[str, Any]) -> list[str]:
    if len(patients["per_class"]) > _MOST_ROWS:
        return [_averages(patients)]
    rows = []
    for label, scores in patients["per_class"].items():
        row: dict[str, Any] = {"class": label}
        for key, heading in CLASS_RATES.items():
            low, high = scores.get("intervals", {}).get(key) or (None, None)
            row |= {heading: scores[key], f"{heading}_low": low, f"{heading}_high": high}
        rows.append(row)
    return as_text(rows).splitlines()


def _averages(scores: Mapping[str, Any]) -> str:
    return (
        f"Balanced accuracy {scores['balanced_accuracy']:.3f}, macro F1 {scores['f1_macro']:.3f}, "
        f"macro AUC {number(scores['auc_macro'])}, calibration error {scores['calibration_error']:.3f}, "
        f"Brier score {scores['brier']:.3f}."
    )


def _sites(scores: Mapping[str, Any]) -> list[str]:
    accuracies = {site: row["accuracy"] for site, row in scores.get("sites", {}).items()}
    if len(accuracies) < 2:
        return []
    worst, *_, best = (
        f"{accuracies[site]:.3f} ({site})" for site in sorted(accuracies, key=accuracies.__getitem__)
    )
    return [f"Over the {len(accuracies)} sites, the accuracy is from {worst} to {best}."]


def _model(metrics: Mapping[str, Any]) -> list[str]:
    if not (training := metrics.get("training")):
        return []
    which = training.get("model", "a series")
    if "epoch" in training:
        which = f"epoch {training['epoch']} of {training['epochs']} ({metrics['checkpoint']})"
    if (count := len(metrics.get("search", {}).get("candidates", ()))) > 1:
        which += f" (the best of {count} on validation, whose score is therefore optimistic)"
    size = f", {training['parameters']:,} parameters" if training["parameters"] else ""
    return [f"Model: {which}{size}, {training['seconds']:.0f} s on {training['device']}"]


def _notes(result: Result) -> list[str]:
    """Those of a model that was just trained on scans were printed when it began."""
    notes = result.metrics["notes"]
    if not result.folder:
        return notes
    were_printed = RunFolder(result.folder).started and "grading" not in result.metrics
    shown = [] if were_printed else notes[-_MOST_ROWS:]
    return shown if shown == notes else [*shown, f"The report lists {len(notes)} note(s) on this run."]


def _shortened(line: str) -> str:
    return shorten(one_line(line), _MOST_LETTERS, placeholder=" …")


def print_explanation(explanation: Explanation) -> None:
    def table(kind: str, scores_by_name: dict[str, dict], headings: dict[str, str]) -> str:
        rows: list[dict[str, object]] = []
        for name, scores in scores_by_name.items():
            rows.append({kind: name})
            for key, interval in scores["intervals"].items():
                heading, (low, high) = headings.get(key, key), interval or (None, None)
                rows[-1] |= {heading: scores[key], f"{heading}_low": low, f"{heading}_high": high}
        return as_text(rows)

    summary = explanation.summary
    target = summary["class"] or "their predicted classes"
    print(f"Explained {summary['images']} {summary['scans']} scans with {summary['method']}, for {target}.")
    for run, layer in summary["layers"].items():
        print(f"  {one_line(run)}: layer {layer}")
    if found := summary["localisation"]:
        print(f"On the {found['images']} scans with a tumour mask:")
        print(table("map", found["runs"] | {"Centre of the image": found["centre"]}, {}))
    if found := summary["outlines"]:
        print("The found outline against the mask:", table("run", found["runs"], {}), sep="\n")
    if found := summary["faithfulness"]:
        headings = {"fall_hottest": "Hottest", "fall_random": "Random", "fall_difference": "Difference"}
        print(f"Fall of the class's probability when a region of {found['blanked_share']:.0%} is blanked:")
        print(table("run", found["runs"], headings))
    print(f"Files: {explanation.folder} (start with overview.png)")


def print_sweep(sweep: Sweep) -> None:
    print("", as_text(sweep.table), sep="\n")
    print(f"Best: {sweep.best_run}, on validation. No trial has seen the test set.")
    print(
        f"Score it with `fibonet test {sweep.best_run}`, or train it anew with --config {sweep.best_config}"
    )
