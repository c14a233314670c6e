from itertools import combinations

import numpy as np
import pytest
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

from fibonet.auditing import shortcuts


@pytest.mark.parametrize("shortlist", [1, 3, 64])
def test_the_nearest_neighbour_baseline_against_scikit_learn(monkeypatch, shortlist):
    monkeypatch.setattr(shortcuts, "_SHORTLIST", shortlist)
    generator = np.random.default_rng(0)
    thumbnails, foldings = (
        generator.integers(0, 255, (40, 32, 32), np.uint8),
        generator.integers(3, size=(2, 40)),
    )
    baseline, labels = KNeighborsClassifier(1, metric="correlation"), np.arange(40) % 10
    for folds, nearest in zip(foldings, shortcuts.nearest_in_other_folds(thumbnails, foldings), strict=True):
        expected = cross_val_predict(baseline, thumbnails.reshape(40, -1), labels, cv=PredefinedSplit(folds))
        np.testing.assert_array_equal(labels[nearest], expected)


def test_pair_precision_and_recall_against_counting():
    groups, patients = np.random.default_rng(0).integers(5, size=(2, 30)).tolist()
    grouped, related = (
        {(a, b) for a, b in combinations(range(30), 2) if x[a] == x[b]} for x in (groups, patients)
    )
    both = len(grouped & related)
    assert shortcuts.pair_agreement(groups, patients) == (both / len(grouped), both / len(related))
