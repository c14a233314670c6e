"""The public 4-class set, known by its content. Its own test folder repeats training images, so it is pooled.

Users copy its folder names for their own scans, whose test folder must never be trained on.
"""

from collections import Counter

import numpy as np

from fibonet.data.cohort import Cohort
from fibonet.data.copies import copy_pairs

# For each class: training images, test images, and test images that have a copy in training.
_CLASSES = np.array([(395, 105, 105), (822, 115, 109), (826, 100, 20), (827, 74, 25)])
# Resizing or encoding the set again moves a few pairs across the threshold for copies.
_COPIES_TOLERANCE = 8


def is_public_four_class_set(cohort: Cohort) -> bool:
    scans = cohort.manifest.scans
    sizes = Counter((scan.label, scan.split) for scan in scans)
    classes = sorted(cohort.manifest.classes, key=lambda label: sizes[label, "train"])
    if [[sizes[label, "train"], sizes[label, "test"]] for label in classes] != _CLASSES[:, :2].tolist():
        return False
    train, test = (np.flatnonzero([scan.split == part for scan in scans]) for part in ("train", "test"))
    pairs = copy_pairs(cohort.thumbnails[test], cohort.thumbnails[train])
    repeated = {row for rows, _, _ in pairs for row in test[rows].tolist()}
    copies = Counter(scans[row].label for row in repeated)
    return bool(np.abs([copies[label] for label in classes] - _CLASSES[:, 2]).max() <= _COPIES_TOLERANCE)
