import io
from itertools import combinations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fibonet.data import similarity
from fibonet.data.fingerprints import are_copies, sketches
from fibonet.data.groups import find_groups
from fibonet.data.phantoms import draw_phantom
from fibonet.data.preprocessing import Preprocessing


def noise(seed, count):
    return np.random.default_rng(seed).integers(0, 250, (count, 32, 32), np.uint8)


def partition(groups):
    return {frozenset(np.flatnonzero(groups == group).tolist()) for group in groups}


def plain_groups(thumbnails):
    """Copies, then chains, by loops over a full correlation matrix."""
    correlation = np.corrcoef(thumbnails.reshape(len(thumbnails), -1))
    groups = np.arange(len(thumbnails))
    for a, b in combinations(range(len(groups)), 2):
        if correlation[a, b] > 0.99:
            groups[groups == groups[b]] = groups[a]
    firsts = [min(members) for members in partition(groups)]
    nearest = {a: sorted(set(firsts) - {a}, key=lambda b: -correlation[a, b])[:2] for a in firsts}
    for a, b in combinations(firsts, 2):
        if a in nearest[b] and b in nearest[a]:
            groups[groups == groups[b]] = groups[a]
    return groups


@given(st.integers(0, 999), st.integers(1, 30))
def test_against_a_plain_implementation(seed, count):
    originals = noise(seed, count)
    thumbnails = np.concatenate([originals, originals[::3] + 5, originals[::4]])
    assert partition(find_groups(thumbnails, [""] * len(thumbnails))) == partition(plain_groups(thumbnails))


def test_block_size_changes_nothing(monkeypatch):
    thumbnails = np.concatenate([noise(0, 50), noise(0, 10)])
    whole = find_groups(thumbnails, [""] * 60)
    monkeypatch.setattr(similarity, "_BLOCK_CELLS", 400)
    np.testing.assert_array_equal(find_groups(thumbnails, [""] * 60), whole)


def test_patients_are_joined_by_copies_and_not_by_chains():
    thumbnails = noise(1, 6)
    thumbnails[2] = thumbnails[1]
    assert partition(find_groups(thumbnails, list("aabbcd"))) == partition(np.array([0, 0, 0, 0, 1, 2]))


def test_blank_images_are_copies_of_each_other():
    thumbnails = np.concatenate([np.zeros((2, 32, 32), np.uint8), noise(2, 1)])
    assert find_groups(thumbnails, list("abc")).tolist() == [0, 0, 1]


def test_sketches_know_a_resized_jpeg_but_not_another_patient():
    def sketch(patient, size, kind):
        buffer = io.BytesIO()
        Image.fromarray(draw_phantom("solid_lesion", patient)[0]).resize((size, size)).save(buffer, kind)
        return sketches(Preprocessing(32).image_and_thumbnail(buffer.getvalue())[1][None])[0]

    seen = [sketch(patient, 128, "PNG") for patient in range(10)]
    queries = [sketch(patient, 200, "JPEG") for patient in range(20)]
    assert are_copies(queries, seen).tolist() == [True] * 10 + [False] * 10
