"""The closing summary of a scoring command."""

from fibonet.evaluation.report import headline
from fibonet.workflows.results import Result


def print_result(result: Result) -> None:
    metrics = result.metrics
    lines = [headline(part, metrics[part]) for part in ("val", "test") if part in metrics]
    if training := metrics.get("training"):
        lines.append(
            f"Model: epoch {training['epoch']} of {training['epochs']} ({metrics['checkpoint']}), "
            f"{training['parameters']:,} parameters, {training['seconds']:.0f} s on {training['device']}"
        )
    lines.append(f"Split: {metrics['split']['description']}")
    lines += [f"  {line}" for line in (*metrics["split"]["caveats"], *metrics["notes"])]
    if result.folder:
        lines.append(f"Files: {result.folder} (open report.html)")
    else:
        lines.append("Files: none written; --output DIR saves the scores, predictions and report")
    print("", *lines, sep="\n")
