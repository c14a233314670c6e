"""What the shortcuts score under each way of splitting, and how well inferred groups match known patients."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fibonet.auditing.inventory import Inventory
from fibonet.data.reading import usable_cores
from fibonet.data.similarity import Indices, numbered
from fibonet.data.stratify import deal_folds
from fibonet.evaluation import shortcuts

FOLDS = 5
FOLD_SEEDS = 20
# Trees are slow beside the other shortcuts.
TREE_SEEDS = 3


def shortcut_scores(inventory: Inventory, groupings: Mapping[str, Indices]) -> dict[str, dict[str, float]]:
    """Mean cross-validated accuracy by grouping and shortcut. A grouping of too few groups is left out."""
    labels = [scan.label for scan in inventory.scans]
    usable = {name: groups.tolist() for name, groups in groupings.items() if len(set(groups)) >= FOLDS}
    if len(set(labels)) < 2 or not usable:
        return {}
    targets, properties = numbered(labels), _properties(inventory)
    foldings = np.array(
        [
            [deal_folds(labels, groups, FOLDS, seed) for seed in range(FOLD_SEEDS)]
            for groups in usable.values()
        ]
    )
    nearest = shortcuts.nearest_in_other_folds(inventory.thumbnails, foldings.reshape(-1, len(labels)))
    scores = {}
    with ThreadPoolExecutor(usable_cores()) as pool:
        for name, folds, matches in zip(usable, foldings, nearest.reshape(foldings.shape), strict=True):
            trees = pool.map(
                lambda own: shortcuts.file_property_guesses(properties, targets, own), folds[:TREE_SEEDS]
            )
            guesses = {
                "largest_class": [shortcuts.largest_class_guesses(targets, own) for own in folds],
                "pixel_matcher": targets[matches],
                "file_properties": list(trees),
            }
            scores[name] = {shortcut: float(np.mean(own == targets)) for shortcut, own in guesses.items()}
    return scores


def against_patients(
    inventory: Inventory, inferred: Indices, scores: Mapping[str, Mapping[str, float]]
) -> dict[str, Any]:
    """How groups that were inferred without the ids agree with them, on the scans that have one."""
    known = [row for row, scan in enumerate(inventory.scans) if scan.patient]
    patients = numbered([inventory.scans[row].patient for row in known]).tolist()
    precision, recall = shortcuts.pair_agreement(inferred[known].tolist(), patients)
    removed = None
    if len(scores) == 3 and len(known) == len(inferred):
        random, found, true = (scores[name]["pixel_matcher"] for name in ("random", "inferred", "grouped"))
        removed = (random - found) / (random - true) if random > true else None
    return {
        "patients": len(set(patients)),
        "images_with_patient": len(known),
        "inferred_groups": len(set(inferred)),
        "largest_inferred_group": int(np.bincount(inferred).max()),
        "pair_precision": precision,
        "pair_recall": recall,
        "inflation_removed": removed,
    }


def _properties(inventory: Inventory) -> NDArray[np.float32]:
    _, size, width, height, kinds, modes = zip(*inventory.files, strict=True)
    numbers = (size, width, height, np.divide(width, height), numbered(kinds), numbered(modes))
    return np.column_stack(numbers).astype(np.float32)
