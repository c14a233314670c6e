"""The scores of each site of a scored set."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np

from fibonet.data.manifests.sites import in_order
from fibonet.evaluation.metrics import accuracy_interval, defined, weighted_metrics
from fibonet.evaluation.patients import PatientAnswers

if TYPE_CHECKING:
    from fibonet.evaluation.scoring import ScoredSet


def site_scores(scored_set: ScoredSet, patients: PatientAnswers | None) -> dict[str, dict[str, Any]]:
    """The entry `sites` of a set's scores; empty where no site is known. What is not defined is None."""
    predictions = scored_set.predictions
    targets, right = predictions.targets, predictions.right
    rows_of = _rows_by_site(item.site for item in scored_set.items)
    scores: dict[str, dict[str, Any]] = {}
    for site, rows in rows_of.items():
        items = [scored_set.items[row] for row in rows]
        averages, _ = weighted_metrics(
            targets[rows], predictions.probabilities[rows], np.ones((len(rows), 1))
        )
        scores[site] = {
            # The repeats of a series score an image more than once.
            "images": len({item.row for item in items}),
            "patients": len({item.patient for item in items} - {""}) or None,
            "accuracy": float(right[rows].mean()),
            "interval": accuracy_interval(right[rows], [item.group for item in items]),
        } | {name: defined(averages[name][0]) for name in ("balanced_accuracy", "auc_macro")}

    if patients:
        is_right, patient_rows = patients.predictions.right, _rows_by_site(patients.sites)
        for site in scores:
            scores[site]["patient_accuracy"] = _mean(is_right[patient_rows.get(site, [])].tolist())
    if any(check.dice is not None for check in scored_set.mask_checks):
        for site, rows in rows_of.items():
            scores[site]["dice"] = _mean(scored_set.mask_checks[row].dice for row in rows)
    return scores


def _rows_by_site(sites: Iterable[str]) -> dict[str, list[int]]:
    rows = defaultdict(list)
    for row, site in enumerate(sites):
        rows[site].append(row)
    return {site: rows[site] for site in in_order(rows)}


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
