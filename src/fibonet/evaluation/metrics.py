"""From predictions to metrics."""

from typing import Any

import torch
from torch import Tensor
from torchmetrics.functional import classification as scores

from fibonet.runs.predictions import Predictions

PER_CLASS = ("precision", "recall", "f1", "specificity", "auc")


def compute_metrics(predictions: Predictions) -> dict[str, Any]:
    """Averages cover the classes that have images here. A metric that is not defined is None."""
    classes = predictions.classes
    numbers = {name: number for number, name in enumerate(classes)}
    targets = torch.tensor([numbers[label] for label in predictions.labels])
    probabilities = torch.from_numpy(predictions.probabilities)
    guesses = probabilities.argmax(dim=1)
    confusion = scores.multiclass_confusion_matrix(guesses, targets, len(classes))
    support = confusion.sum(dim=1)

    arguments = (guesses, targets, len(classes), None)
    values = {
        "precision": scores.multiclass_precision(*arguments),
        "recall": scores.multiclass_recall(*arguments),
        "f1": scores.multiclass_f1_score(*arguments),
        "specificity": scores.multiclass_specificity(*arguments),
        "auc": torch.zeros(len(classes)),
    }
    # torchmetrics scores an undefined value as 0, which would drag the averages down.
    present, contrasted = support > 0, (support > 0) & (support < len(targets))
    defined = {name: contrasted if name in ("specificity", "auc") else present for name in PER_CLASS}
    for number in contrasted.nonzero().flatten().tolist():
        values["auc"][number] = scores.binary_auroc(probabilities[:, number], (targets == number).long())

    metrics: dict[str, Any] = {
        "images": len(targets),
        "accuracy": int(confusion.trace()) / len(targets),
        "balanced_accuracy": _mean(values["recall"], present),
    }
    for name in PER_CLASS:
        metrics[f"{name}_macro"] = _mean(values[name], defined[name])
        metrics[f"{name}_weighted"] = _mean(values[name], defined[name] * support)
    metrics["per_class"] = {
        label: {name: float(values[name][i]) if defined[name][i] else None for name in PER_CLASS}
        | {"support": int(support[i])}
        for i, label in enumerate(classes)
    }
    metrics["confusion_matrix"] = confusion.tolist()
    return metrics


def _mean(values: Tensor, weights: Tensor) -> float | None:
    return float((values.double() * weights).sum() / weights.sum()) if weights.any() else None
