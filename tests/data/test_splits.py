from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fibonet.data.manifests.manifest import Manifest, Scan
from fibonet.data.splitting.drawing import draw_split
from fibonet.data.splitting.splits import load_split, save_split, summarise
from fibonet.errors import FibonetError


def manifest(labels, given=None):
    rows = enumerate(zip(labels, given or [""] * len(labels), strict=True))
    return Manifest(Path("scans"), [Scan(f"{n}.png", label, split=part) for n, (label, part) in rows])


def draw(scans, groups, method="grouped", seed=0):
    return draw_split(scans, list(groups), method, val=0.2, test=0.2, seed=seed)


def summary(split):
    return summarise([split], [scan.path for scan in split.manifest.scans])


@given(
    st.lists(st.lists(st.integers(1, 9), min_size=3, max_size=30), min_size=2, max_size=5), st.integers(0, 99)
)
def test_groups_stay_whole_and_every_class_is_everywhere(sizes, seed):
    rows = [
        (str(c), 100 * c + g)
        for c, groups in enumerate(sizes)
        for g, n in enumerate(groups)
        for _ in range(n)
    ]
    labels, groups = zip(*rows, strict=True)
    parts_of = defaultdict(set)
    for label, group, part in zip(
        labels, groups, draw(manifest(labels), groups, seed=seed).parts, strict=True
    ):
        parts_of[group].add(part)
        parts_of[label].add(part)
    assert all(len(parts_of[group]) == 1 for group in groups)
    assert all(parts_of[label] == {"train", "val", "test"} for label in labels)


@pytest.mark.parametrize("seed", range(5))
def test_shares_hold_when_groups_mix_classes(seed):
    generator = np.random.default_rng(seed)
    groups = generator.integers(300, size=2000)
    labels = np.where(generator.random(2000) < 0.8, groups % 3, generator.integers(3, size=2000)).astype(str)
    parts = np.array(draw(manifest(labels.tolist()), groups.tolist(), seed=seed).parts)
    for label in "012":
        shares = [np.mean(parts[labels == label] == part) for part in ("train", "val", "test")]
        assert shares == pytest.approx([0.6, 0.2, 0.2], abs=0.02)


def test_the_random_split_is_exact_and_says_that_it_is_inflated():
    labels = ["a"] * 100 + ["b"] * 20
    split = draw(manifest(labels), [n // 10 for n in range(120)], "random")
    counts = Counter(zip(labels, split.parts, strict=True))
    assert [counts[c, part] for c in "ab" for part in ("train", "val", "test")] == [60, 20, 20, 12, 4, 4]
    assert "inflated by related scans: 24 of 24" in summary(split)["caveats"][0]


def test_the_seed_decides_the_split():
    first, again, other = (summary(draw(manifest("ab" * 30), range(60), seed=seed)) for seed in (1, 1, 2))
    assert first["identity"] == again["identity"] != other["identity"]
    assert "patients may still overlap" in first["caveats"][0]


def test_a_class_of_one_group_is_trained_on_and_named():
    split = draw(manifest(["a", "b"] * 5 + ["rare"] * 5), [*range(10), *[10] * 5])
    assert set(split.parts[10:]) == {"train"}
    assert summary(split)["untested_classes"] == ["rare"]
    assert any("rare" in caveat for caveat in summary(split)["caveats"])


def test_an_own_test_set_is_kept_whole_and_its_relatives_are_excluded():
    given = ["test"] * 4 + ["train"] * 22
    split = draw(manifest("ab" * 13, given), [0, 1, 2, 3, 0, 1, *range(4, 24)])
    assert split.rows("test") == [0, 1, 2, 3]
    assert split.rows("excluded") == [4, 5]
    assert len(split.rows("val")) == 4
    assert "Excluded 2 training and 0 validation" in split.notes[0]


def test_own_validation_images_yield_to_the_test_and_not_to_training():
    given = ["test", "val", "train", "val", "train", "train", "train"]
    split = draw(manifest("aaaaaab", given), [0, 0, 0, 1, 1, 2, 3])
    assert split.parts == ["test", "excluded", "excluded", "val", "excluded", "train", "train"]


def test_without_a_test_folder_the_test_comes_from_training():
    split = draw(manifest("ab" * 10, ["val"] * 4 + ["train"] * 16), range(20))
    assert split.rows("val") == [0, 1, 2, 3]
    assert len(split.rows("test")) == 4


def test_a_pooled_set_keeps_its_own_split_only_on_request():
    scans = manifest("ab" * 20, ["test"] * 2 + ["train"] * 38)
    assert len(draw_split(scans, range(40), "grouped", 0.2, 0.2, 0, pooled=True).rows("test")) == 8
    assert draw_split(scans, range(40), "given", 0.2, 0.2, 0, pooled=True).rows("test") == [0, 1]


@pytest.mark.parametrize(
    ("scans", "groups", "method", "message"),
    [
        (manifest("aaaaa"), range(5), "grouped", "only the class a"),
        (manifest("aabb"), [0, 0, 1, 1], "grouped", "would be empty"),
        (manifest("aaaab"), range(5), "grouped", "only one class could be tested"),
        (manifest("ab" * 5), range(10), "given", "no test folder"),
        (manifest("aaaab", ["train"] * 4 + ["test"]), range(5), "grouped", "no training image is left for b"),
    ],
)
def test_impossible_splits(scans, groups, method, message):
    with pytest.raises(FibonetError, match=message):
        draw(scans, groups, method)


def test_a_split_file_is_reused_and_still_shows_its_leak(tmp_path):
    groups = [n // 4 for n in range(40)]
    split = draw(manifest("ab" * 20), groups, "random")
    save_split(tmp_path / "split.csv", split.manifest, split.groups, split.parts)
    reused = load_split(manifest("ab" * 20 + "a"), [*groups, 99], tmp_path / "split.csv")
    assert reused.parts == [*split.parts, "excluded"]
    assert summary(reused)["identity"] == summary(split)["identity"]
    assert "inflated" in summary(reused)["caveats"][0]
    with pytest.raises(FibonetError, match=r"not in scans: 38\.png, 39\.png"):
        load_split(manifest("ab" * 19), groups[:38], tmp_path / "split.csv")
