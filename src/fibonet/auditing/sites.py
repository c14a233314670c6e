"""How well the site alone predicts the label."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fibonet.auditing.shortcuts import FOLD_SEEDS, FOLDS, largest_class_guesses
from fibonet.data.grouping.similarity import Indices, numbered
from fibonet.data.manifests.sites import in_order
from fibonet.data.splitting.drawing import deal_folds


def examine_sites(
    labels: Sequence[str], groups: Sequence[int], sites: Sequence[str]
) -> dict[str, Any] | None:
    """The entry `sites` of `audit.json`, from the rows that have a label. None where none has a site."""
    if not any(sites):
        return None
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for label, site in zip(labels, sites, strict=True):
        counts[site][label] += 1
    by_site = {site: dict(sorted(counts[site].items())) for site in in_order(sites)}
    can_be_scored = len(set(labels)) > 1 and len(set(groups)) >= FOLDS
    return {
        "classes": by_site,
        "unknown": dict(sorted(counts[""].items())),
        "with_one_class": sum(len(classes) == 1 for classes in by_site.values()),
        "shortcut": _shortcut_scores(labels, groups, numbered(sites)) if can_be_scored else None,
    }


def site_sentences(found: Mapping[str, Any] | None) -> list[str]:
    if not (found and (scores := found["shortcut"])):
        return []
    site, largest = scores["site"], scores["largest_class"]
    return [
        f"The site alone predicts the label with an accuracy of {site['accuracy']:.3f} (balanced "
        f"{site['balanced_accuracy']:.3f}) on grouped folds, against {largest['accuracy']:.3f} "
        f"({largest['balanced_accuracy']:.3f}) for the largest class. "
        f"Sites with one class only: {found['with_one_class']:,} of {len(found['classes']):,}."
    ]


def _shortcut_scores(labels: Sequence[str], groups: Sequence[int], sites: Indices) -> dict[str, Any]:
    targets = numbered(labels)
    foldings = [np.array(deal_folds(labels, groups, FOLDS, seed)) for seed in range(FOLD_SEEDS)]

    def scored(guesses: list[Indices]) -> dict[str, float]:
        right = np.mean(np.array(guesses) == targets, axis=0)
        recalls = np.bincount(targets, right) / np.bincount(targets)
        return {"accuracy": float(right.mean()), "balanced_accuracy": float(recalls.mean())}

    return {
        "site": scored([_site_guesses(targets, sites, folds) for folds in foldings]),
        "largest_class": scored([largest_class_guesses(targets, folds) for folds in foldings]),
    }


def _site_guesses(targets: Indices, sites: Indices, folds: Indices) -> Indices:
    """The commonest training label of each row's site. That the site is unknown counts as one more site."""
    guesses = np.empty_like(targets)
    for fold in np.unique(folds):
        held = folds == fold
        counts = np.zeros((sites.max() + 1, targets.max() + 1))
        np.add.at(counts, (sites[~held], targets[~held]), 1)
        # The classes' shares settle ties, and answer for a site that training lacks.
        counts += counts.sum(axis=0) / (counts.sum() + 1)
        guesses[held] = counts.argmax(axis=1)[sites[held]]
    return guesses
