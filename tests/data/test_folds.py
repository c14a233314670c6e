from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fibonet.data.manifests.manifest import Manifest, Scan
from fibonet.data.splitting.drawing import draw_fold
from fibonet.data.splitting.plan import SplitPlan
from fibonet.errors import FibonetError


def folds_of(labels, groups, count, seed=0, method="grouped", given=None):
    scans = [Scan(f"{row}", label, split=given[row] if given else "") for row, label in enumerate(labels)]
    manifest = Manifest(Path("set"), scans)
    return [draw_fold(manifest, groups, method, 0.2, 0.2, seed, count, k + 1) for k in range(count)]


@given(st.integers(0, 999), st.integers(2, 6))
def test_each_scan_is_tested_once_and_no_group_is_in_two_parts(seed, count):
    groups = np.repeat(np.arange(60), np.random.default_rng(seed).integers(1, 6, 60)).tolist()
    splits = folds_of(["abc"[group % 3] for group in groups], groups, count, seed)
    assert sorted(row for split in splits for row in split.rows("test")) == list(range(len(groups)))
    for split in splits:
        assert len(set(zip(groups, split.parts, strict=True))) == 60
        assert len(split.rows("test")) == pytest.approx(len(groups) / count, abs=12)


def test_random_folds_are_stratified_and_ignore_groups():
    labels = ["a"] * 50 + ["b"] * 100
    for split in folds_of(labels, [0] * 150, 5, method="random"):
        assert Counter(labels[row] for row in split.rows("test")) == {"a": 10, "b": 20}
        assert len(split.rows("val")) == pytest.approx(30, abs=1)


def test_a_class_of_one_group_is_always_trained_on():
    splits = folds_of(["a", "b"] * 10 + ["rare"] * 3, [*range(20), 20, 20, 20], 4)
    assert {part for split in splits for part in split.parts[20:]} == {"train"}


def test_a_given_test_set_is_not_folded_into_training():
    with pytest.raises(FibonetError, match="would train on a given test set"):
        folds_of(["a", "b"] * 10, list(range(20)), 2, given=["train"] * 16 + ["test"] * 4)


def test_more_folds_than_groups():
    with pytest.raises(FibonetError, match=r"only 4 groups.*Lower data\.folds"):
        folds_of(["a", "b"] * 2, list(range(4)), 5)


@pytest.mark.parametrize(
    "settings",
    [{"folds": 1}, {"fold": 1}, {"folds": 3, "fold": 4}, {"repeats": 0}, {"folds": 2, "file": "split.csv"}],
)
def test_impossible_series(settings):
    with pytest.raises(FibonetError, match=r"data\.(fold|repeats)"):
        SplitPlan(**settings)


def test_leaving_one_group_out():
    splits = folds_of(["a", "b"] * 4, list(range(8)), 8)
    assert sorted(split.rows("test") for split in splits) == [[row] for row in range(8)]
