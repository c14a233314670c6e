"""The closing summary of a scoring command."""

from fibonet.evaluation.wording import details, headline, number
from fibonet.workflows.results import Result


def print_result(result: Result) -> None:
    metrics = result.metrics
    parts = [part for part in ("val", "test") if part in metrics]
    scores = metrics[parts[-1]]
    lines = [headline(part, metrics[part]) for part in parts]
    lines.append(
        f"  Balanced accuracy {scores['balanced_accuracy']:.3f}, macro F1 {scores['f1_macro']:.3f}, "
        f"macro AUC {number(scores['auc_macro'])}, calibration error {scores['calibration_error']:.3f}, "
        f"Brier score {scores['brier']:.3f}."
    )
    lines += [f"  {line}" for line in details(metrics, parts[-1])]
    if training := metrics.get("training"):
        which = (
            f"epoch {training['epoch']} of {training['epochs']} ({metrics['checkpoint']})"
            if "epoch" in training
            else "a series"
        )
        lines.append(
            f"Model: {which}, {training['parameters']:,} parameters, "
            f"{training['seconds']:.0f} s on {training['device']}"
        )
    lines.append(f"Split: {metrics['split']['description']}")
    lines += [f"  {line}" for line in (*metrics["split"]["caveats"], *metrics["notes"])]
    if result.folder:
        lines.append(f"Files: {result.folder} (open report.html)")
    else:
        lines.append("Files: none written; --output DIR saves the scores, predictions and report")
    print("", *lines, sep="\n")
