"""The closing summary of a command."""

from typing import TYPE_CHECKING

from fibonet.evaluation.wording import as_text, details, headline, number
from fibonet.tables import one_line

if TYPE_CHECKING:
    from fibonet.evaluation.results import Result
    from fibonet.workflows.gradcam import Explanation
    from fibonet.workflows.sweep import Sweep

_RANKING = ("classifier", "accuracy", "accuracy_low", "accuracy_high", "recall", "precision", "f1", "p_holm")


def print_result(result: Result) -> None:
    metrics = result.metrics
    if not metrics:
        print("The fast development run passed. Nothing was written.")
        return
    parts = [part for part in ("val", "test") if part in metrics]
    lines = [headline(part, metrics[part]) for part in parts]
    if parts:
        scores = metrics[parts[-1]]
        lines.append(
            f"  Balanced accuracy {scores['balanced_accuracy']:.3f}, macro F1 {scores['f1_macro']:.3f}, "
            f"macro AUC {number(scores['auc_macro'])}, calibration error {scores['calibration_error']:.3f}, "
            f"Brier score {scores['brier']:.3f}."
        )
        lines += [f"  {line}" for line in details(metrics, parts[-1])]
    if training := metrics.get("training"):
        which = training.get("model", "a series")
        if "epoch" in training:
            which = f"epoch {training['epoch']} of {training['epochs']} ({metrics['checkpoint']})"
        size = f", {training['parameters']:,} parameters" if training["parameters"] else ""
        lines.append(f"Model: {which}{size}, {training['seconds']:.0f} s on {training['device']}")
    if grading := metrics.get("grading"):
        ranking = [{key: row[key] for key in _RANKING} for row in grading["ranking"]]
        lines.insert(0, as_text(ranking) + "\n")
    lines.append(f"Split: {metrics['split']['description']}")
    lines += [f"  {line}" for line in (*metrics["split"]["caveats"], *metrics["notes"])]
    if result.folder:
        lines.append(f"Files: {result.folder} (open report.html)")
    else:
        lines.append("Files: none written; --output DIR saves the scores, predictions and report")
    print("", *lines, sep="\n")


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
