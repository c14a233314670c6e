from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from fibonet.data.phantoms import CLASSES, draw_phantom
from fibonet.features.regions import Foreground, TsallisRegions

SCANS = np.stack([draw_phantom(CLASSES[n % 4], n, size=64)[0].ravel() for n in range(8)])


def total(counts, thresholds, q):
    """The pseudo-additive total, from its definition."""
    regions = [part[part > 0] / part.sum() for part in np.split(np.array(counts), thresholds)]
    if q == 1:
        return sum(-(p * np.log(p)).sum() for p in regions)
    return (np.prod([1 + (1 - q) * (1 - (p**q).sum()) / (q - 1) for p in regions]) - 1) / (1 - q)


@given(
    st.lists(st.integers(0, 30), min_size=5, max_size=10),
    st.integers(2, 5),
    st.sampled_from([0.3, 0.8, 1, 2.5]),
)
def test_the_exact_solver_is_brute_force(counts, regions, q):
    counts = [1] * regions + counts[regions - 1 :]
    (found,) = TsallisRegions(regions, q).thresholds([np.repeat(range(len(counts)), counts)])
    choices = combinations(np.flatnonzero(counts)[1:], regions - 1)
    assert total(counts, found, q) == pytest.approx(max(total(counts, list(choice), q) for choice in choices))


def test_the_spiders_come_close_and_never_beat_it():
    exact, spiders = (TsallisRegions(solver=solver).thresholds(SCANS) for solver in ("exact", "spiders"))
    for scan, best, found in zip(SCANS, exact, spiders, strict=True):
        counts = np.bincount(scan, minlength=256)
        assert 0.98 < total(counts, found, 0.8) / total(counts, best, 0.8) <= 1 + 1e-12


@pytest.mark.parametrize("solver", ["exact", "spiders"])
def test_a_result_does_not_depend_on_the_other_images(solver):
    few = [np.zeros(4096), np.repeat([0, 9, 200, 255], 1024), np.arange(4096) % 6]
    images, regions = np.vstack([SCANS[:3], few]), TsallisRegions(solver=solver, iterations=10)
    together = regions.transform(images)
    np.testing.assert_array_equal(together, [regions.transform([image])[0] for image in images])
    assert [np.unique(regions).tolist() for regions in together[2:]] == [
        [1, 2, 3, 4, 5],
        [1],
        [1, 2, 3, 4],
        [1, 2, 3, 4, 5],
    ]


def test_the_foreground_is_the_largest_component_with_its_holes():
    image = SCANS[0].reshape(64, 64).copy()
    image[:3, :3], image[30:34, 30:34] = 255, 5
    components, _ = ndimage.label(image > 12.75, np.ones((3, 3)))
    head = ndimage.binary_fill_holes(components == np.bincount(components.ravel())[1:].argmax() + 1)
    expected = (image * head).reshape(32, 2, 32, 2).mean(axis=(1, 3))
    found, blank = Foreground().fit_transform([image.ravel(), np.zeros(4096)])
    np.testing.assert_allclose(found, expected.ravel(), atol=0.5)
    assert (found[0], found[15 * 32 + 15], blank.max()) == (0, 5, 0)
