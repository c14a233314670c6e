"""Compare rules that make one answer of a patient's slices, on the validation patients of finished runs.

python scripts/choose_pooling.py runs/recipes/locator-128/fold-*

The runs need a locator, and validation sets that do not overlap, as those of choose_recipe.py.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fibonet.data.cohort import Cohort
from fibonet.data.context import context_of
from fibonet.data.outlines import Outline
from fibonet.evaluation.metrics import mean_interval, weighted_metrics
from fibonet.evaluation.pooling import mean_of_top_slices, pooled_probabilities
from fibonet.evaluation.wording import as_markdown
from fibonet.inference.loading import load_network
from fibonet.inference.network import NetworkPredictor
from fibonet.models.architecture import as_input


class Patient(NamedTuple):
    target: int
    probabilities: np.ndarray
    extents: list[float]
    features: Tensor


class AttentionPooling(nn.Module):
    """A linear layer on the slices' features, weighted by gated attention (Ilse et al. 2018)."""

    def __init__(self, width: int, classes: int, hidden: int = 32) -> None:
        super().__init__()
        self.value, self.gate = nn.Linear(width, hidden), nn.Linear(width, hidden)
        self.score, self.head = nn.Linear(hidden, 1), nn.Linear(width, classes)

    def forward(self, features: Tensor) -> Tensor:
        features = F.layer_norm(features, features.shape[1:])
        weights = self.score(self.value(features).tanh() * self.gate(features).sigmoid()).softmax(dim=0)
        return self.head((weights * features).sum(dim=0))


def patients_of(run: NetworkPredictor, cohort: Cohort, part: str) -> list[Patient]:
    rows, rows_of = run.data.rows(part, cohort), defaultdict(list)
    for row in rows + context_of(cohort, rows):
        scan = cohort.manifest.scans[row]
        rows_of[scan.patient, scan.label].append(row)
    patients = []
    for (_, label), own in rows_of.items():
        images, features = cohort.scans.images(own), []
        probabilities, maps = map(np.concatenate, zip(*run.locate_images(images), strict=True))
        keep = lambda _, inputs: features.append(inputs[0])  # noqa: B023, E731
        with run.network.head.register_forward_pre_hook(keep), torch.no_grad():
            run.network(as_input(torch.from_numpy(images)))
        extents = [Outline(found).extent for found in maps]
        patients.append(Patient(run.classes.index(label), probabilities, extents, features[0]))
    return patients


def trained_attention(patients: list[Patient], classes: int) -> Callable[[Patient], np.ndarray]:
    torch.manual_seed(0)
    pooling = AttentionPooling(patients[0].features.shape[1], classes)
    optimizer = torch.optim.AdamW(pooling.parameters(), 1e-3, weight_decay=0.05)
    targets = torch.tensor([patient.target for patient in patients])
    for _ in range(40):
        logits = torch.stack([pooling(patient.features) for patient in patients])
        optimizer.zero_grad()
        F.cross_entropy(logits, targets, label_smoothing=0.1).backward()
        optimizer.step()
    return lambda patient: pooling(patient.features).softmax(dim=0).detach().numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+")
    answers, targets = defaultdict(list), []
    for path in parser.parse_args().runs:
        run = load_network(path, "cpu")
        cohort, classes = Cohort(run.data.source.load(), run.preprocessing), run.classes
        attention = trained_attention(patients_of(run, cohort, "train"), len(classes))
        for patient in patients_of(run, cohort, "val"):
            targets.append(patient.target)
            slices = patient.probabilities
            answers["Weighted by the tumour found"].append(
                pooled_probabilities(slices, classes, patient.extents)
            )
            answers["Mean of all slices"].append(slices.mean(axis=0))
            answers["Mean of the most confident 20%"].append(mean_of_top_slices(slices, classes))
            answers["Attention"].append(attention(patient))

    rows, first, truth = [], None, np.array(targets)
    for rule, found in answers.items():
        probabilities = np.stack(found)
        scores, _ = weighted_metrics(truth, probabilities, np.ones((len(truth), 1)))
        errors = ((probabilities - np.eye(probabilities.shape[1])[truth]) ** 2).sum(axis=1)
        first = errors if first is None else first
        low, high = mean_interval(errors - first, np.arange(len(truth)))
        rows.append(
            {"rule": rule}
            | {name: float(scores[name][0]) for name in ("accuracy", "auc_macro", "brier")}
            | {"Brier score above the first": f"{low:+.3f} to {high:+.3f}"}
        )
    print(f"{len(truth)} patients", as_markdown(rows), sep="\n")


if __name__ == "__main__":
    main()
