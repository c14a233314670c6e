import io
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fibonet.data.grouping import copies as copy_rule
from fibonet.data.grouping import groups as grouping
from fibonet.data.grouping import neighbours, similarity
from fibonet.data.grouping.fingerprints import are_copies, plain_sketches
from fibonet.data.grouping.previews import Previews
from fibonet.data.phantoms import CLASSES, draw_phantom
from fibonet.data.preprocessing import HEAD_SIZE, Preview, preview


def previews_of(thumbnails, content=None):
    """With blank heads, which leaves the plain copies and the chains."""
    return Previews([Preview(one, np.zeros((HEAD_SIZE,) * 2, np.uint8)) for one in thumbnails], content)


def find_copies(thumbnails):
    return copy_rule.find_copies(previews_of(thumbnails))


def find_groups(thumbnails, patients, content=None):
    previews = previews_of(thumbnails, content)
    return grouping.find_groups(previews, patients, copy_rule.find_copies(previews))


def noise(seed, count):
    return np.random.default_rng(seed).integers(0, 250, (count, 32, 32), np.uint8)


def partition(groups):
    return {frozenset(np.flatnonzero(groups == group).tolist()) for group in groups}


def saved(pixels, size=128, kind="PNG"):
    buffer = io.BytesIO()
    Image.fromarray(pixels).resize((size, size)).save(buffer, kind)
    return preview(buffer.getvalue()).thumbnail


@pytest.fixture(scope="module")
def series():
    """Three slices, too far apart to be copies, of each of 30 patients."""
    return np.stack(
        [saved(draw_phantom(CLASSES[p % 4], p, level)[0]) for p in range(30) for level in (0, 1, 2)]
    )


def plain_copies(thumbnails, any_way):
    sets = np.arange(len(thumbnails))
    for a, b in combinations(range(len(sets)), 2):
        first = thumbnails[a]
        views = [np.rot90(side, k) for side in (first, first.T) for k in range(4)] if any_way else [first]
        if any(np.corrcoef(view.ravel(), thumbnails[b].ravel())[0, 1] > 0.99 for view in views):
            sets[sets == sets[b]] = sets[a]
    return sets


@given(st.integers(0, 999))
def test_copies_against_every_pair_in_every_orientation(series, seed):
    generator = np.random.default_rng(seed)
    images = []
    for source in generator.choice(9, 12):
        turned = np.rot90(
            series[source].T if generator.random() < 0.5 else series[source], generator.integers(4)
        )
        # Enough noise to put pairs on both sides of the threshold.
        images.append((turned + generator.normal(0, generator.uniform(0, 12), (32, 32))).clip(0, 255))
    images = np.array(images, np.uint8)
    copies = find_copies(images)
    assert partition(copies.sets) == partition(plain_copies(images, any_way=True))
    assert partition(copies.upright_sets) == partition(plain_copies(images, any_way=False))


def test_chains_join_each_patients_slices_and_few_others(series):
    assert len(set(find_copies(series).sets)) > 80
    groups = find_groups(series, [""] * 90).reshape(30, 3)
    assert (groups == groups[:, :1]).all(axis=1).mean() > 0.9
    assert np.bincount(groups.ravel()).max() <= 9


def test_another_contrast_of_a_slice_joins_it(series):
    head = series[::3] > 12
    inverted = np.where(head, 267 - series[::3].astype(int), series[::3]).astype(np.uint8)
    groups = find_groups(np.concatenate([series[::3], inverted]), [""] * 60)
    assert (groups[:30] == groups[30:]).mean() > 0.8


def test_a_flipped_slice_joins_its_patient(series):
    groups = find_groups(np.concatenate([series, np.rot90(series[::3], 1, (1, 2))]), [""] * 120)
    np.testing.assert_array_equal(groups[90:], groups[:90:3])


def test_the_order_of_the_files_changes_nothing(series):
    images = np.concatenate([series, series[::4] // 2, series[::7]])
    order = np.random.default_rng(0).permutation(len(images))
    shuffled = find_groups(images[order], [""] * len(images))
    assert partition(shuffled[np.argsort(order)]) == partition(find_groups(images, [""] * len(images)))


def test_block_size_changes_nothing(series, monkeypatch):
    images = np.concatenate([series, series[:10, ::-1]])
    whole = find_groups(images, [""] * 100)
    monkeypatch.setattr(similarity, "_BLOCK_CELLS", 700)
    np.testing.assert_array_equal(find_groups(images, [""] * 100), whole)


@pytest.mark.parametrize("count", range(1, 8))
def test_unrelated_images_stay_apart_in_tiny_sets(count):
    assert len(set(find_groups(noise(count, count), [""] * count))) == count


def test_patients_are_joined_by_copies_and_not_by_chains(series):
    images = series[:6].copy()
    images[2] = images[1]
    assert find_groups(images, list("aabbcd")).tolist() == [0, 0, 0, 0, 1, 2]


def test_blank_images_are_copies_of_each_other():
    thumbnails = np.concatenate([np.zeros((2, 32, 32), np.uint8), noise(2, 1)])
    assert find_groups(thumbnails, list("abc")).tolist() == [0, 0, 1]


def test_cached_groups_follow_the_patients_and_survive_damage(tmp_path, monkeypatch):
    monkeypatch.setenv("FIBONET_CACHE", str(tmp_path))
    images = noise(3, 3)
    assert find_groups(images, ["a", "a", ""], b"key").tolist() == [0, 0, 1]
    for file in tmp_path.glob("groups/*"):
        file.write_bytes(file.read_bytes()[:-4] + b"\1\0\0\0")
    assert find_groups(images, ["a", "a", ""], b"key").tolist() == [0, 0, 1]
    monkeypatch.delattr(grouping, "_find_chains")
    monkeypatch.delattr(copy_rule, "_copies_by_pixels")
    assert find_groups(images, ["x", "y", ""], b"key").tolist() == [0, 1, 2]


def test_a_large_set_is_compared_within_clusters_and_keeps_its_groups(series, monkeypatch):
    images = np.concatenate([series, series[:10, ::-1]])
    monkeypatch.setattr(neighbours, "_ALL_PAIRS_UP_TO", 50)
    monkeypatch.setattr(neighbours, "_IMAGES_A_CLUSTER", 40)
    groups = find_groups(images, [""] * 100)
    np.testing.assert_array_equal(groups[90:], groups[:10])
    assert (groups[:90].reshape(30, 3) == groups[:90:3, None]).all(axis=1).mean() > 0.9
    assert np.bincount(groups).max() <= 15


def test_clusters_part_even_equal_rows():
    found = list(neighbours.clusters(np.ones((1000, 8), np.int8), 50, seed=0))
    assert max(map(len, found)) <= 50
    assert sorted(np.concatenate(found)) == list(range(1000))


def test_sketches_know_a_resized_and_turned_jpeg_but_not_another_patient():
    images = [draw_phantom("solid_lesion", patient)[0] for patient in range(20)]
    seen = plain_sketches(np.stack([saved(image) for image in images[:10]]))
    queries = np.stack([saved(np.rot90(image.T, k), 200, "JPEG") for k, image in enumerate(images)])
    assert are_copies(previews_of(queries), seen).tolist() == [True] * 10 + [False] * 10
