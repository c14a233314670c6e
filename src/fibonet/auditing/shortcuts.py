"""Classifiers that know nothing of tumours. What they score, a model could score without learning any."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fibonet.auditing.duplicates import Inventory
from fibonet.data.grouping.neighbours import neighbourhoods
from fibonet.data.grouping.similarity import Indices, highest, numbered, product_blocks, unit_vectors
from fibonet.data.preprocessing import Pixels
from fibonet.data.splitting.drawing import deal_folds
from fibonet.readers.reading import usable_cores

FOLDS = 5
FOLD_SEEDS = 20
# Trees are slow beside the other shortcuts.
TREE_SEEDS = 3
_SHORTLIST = 64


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
    nearest = nearest_in_other_folds(inventory.previews.thumbnails, foldings.reshape(-1, len(labels)))
    scores = {}
    with ThreadPoolExecutor(usable_cores()) as pool:
        for name, folds, matches in zip(usable, foldings, nearest.reshape(foldings.shape), strict=True):
            trees = pool.map(partial(_file_property_guesses, properties, targets), folds[:TREE_SEEDS])
            guesses = {
                "largest_class": [largest_class_guesses(targets, folding) for folding in folds],
                "pixel_matcher": targets[matches],
                "file_properties": list(trees),
            }
            scores[name] = {key: float(np.mean(guessed == targets)) for key, guessed in guesses.items()}
    return scores


def against_patients(
    inventory: Inventory, inferred: Indices, scores: Mapping[str, Mapping[str, float]]
) -> dict[str, Any]:
    """How groups that were inferred without the ids agree with them, on the scans that have one."""
    known = [row for row, scan in enumerate(inventory.scans) if scan.patient]
    patients = numbered([inventory.scans[row].patient for row in known]).tolist()
    precision, recall = pair_agreement(inferred[known].tolist(), patients)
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


def nearest_in_other_folds(thumbnails: Pixels, foldings: Indices) -> Indices:
    """A nearest-neighbour baseline on pixels, for all `foldings` (foldings, images) in one pass."""
    vectors = unit_vectors(thumbnails)
    nearest, likeness = np.zeros_like(foldings), np.full(foldings.shape, -np.inf, np.float32)
    for cluster in neighbourhoods(vectors):
        members, their_foldings = vectors[cluster], foldings[:, cluster]
        for places, products in product_blocks(members, members):
            rows, each = cluster[places], np.arange(len(places))
            shortlist = highest(products, min(_SHORTLIST, len(cluster)))
            for folds, found, best in zip(their_foldings, nearest, likeness, strict=True):
                outside = folds[shortlist] != folds[places, None]
                columns = shortlist[each, outside.argmax(axis=1)]
                stuck = np.flatnonzero(~outside.any(axis=1))
                same_fold = folds == folds[places[stuck], None]
                columns[stuck] = np.where(same_fold, -2, products[stuck]).argmax(axis=1)
                alike = products[each, columns]
                better = (folds[columns] != folds[places]) & (alike > best[rows])
                found[rows[better]], best[rows[better]] = cluster[columns[better]], alike[better]
    return nearest


def pair_agreement(groups: Sequence[int], patients: Sequence[int]) -> tuple[float | None, float | None]:
    """Of the pairs within a group, the share of one patient; and of one patient's, the share in a group."""
    from sklearn.metrics import pair_confusion_matrix

    (_, only_grouped), (only_related, both) = pair_confusion_matrix(patients, groups).tolist()
    grouped, related = both + only_grouped, both + only_related
    return both / grouped if grouped else None, both / related if related else None


def largest_class_guesses(targets: Indices, folds: Indices) -> Indices:
    guesses = np.empty_like(targets)
    for fold in np.unique(folds):
        guesses[folds == fold] = np.bincount(targets[folds != fold]).argmax()
    return guesses


def _file_property_guesses(properties: NDArray[np.float32], targets: Indices, folds: Indices) -> Indices:
    """A decision tree on numbers that describe the files, and no pixel."""
    from sklearn.tree import DecisionTreeClassifier

    # Not `cross_val_predict`: it resets the process's warning filters, which is unsafe in threads.
    guesses = np.empty_like(targets)
    for fold in np.unique(folds):
        held = folds == fold
        tree = DecisionTreeClassifier(min_samples_leaf=5, max_depth=16, random_state=0)
        guesses[held] = tree.fit(properties[~held], targets[~held]).predict(properties[held])
    return guesses


def _properties(inventory: Inventory) -> NDArray[np.float32]:
    _, size, width, height, kinds, modes = zip(*inventory.files, strict=True)
    numbers = (size, width, height, np.divide(width, height), numbered(kinds), numbered(modes))
    return np.column_stack(numbers).astype(np.float32)
