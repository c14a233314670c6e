import numpy as np
import pytest

from fibonet.explain.faithfulness import falls, hottest_region, moved_at_random

ROWS, COLUMNS = np.mgrid[:80, :80]


def distance_from(row, column):
    return np.hypot(ROWS - row, COLUMNS - column)


def heat_at(row, column):
    return np.exp(-distance_from(row, column) / 10).astype(np.float32)


def head_with_lesion(brightness=255):
    image = np.where(distance_from(40, 40) < 34, 100, 0).astype(np.uint8)
    image[distance_from(30, 28) < 5] = brightness
    return image


def test_the_hottest_region_is_a_twentieth_of_the_input():
    heat = heat_at(30, 28)
    region = hottest_region(heat)
    assert region.sum() == 320
    assert heat[region].min() >= heat[~region].max()


def test_the_random_region_is_the_same_shape_elsewhere_in_the_head():
    region, places = distance_from(30, 28) < 10, set()
    for brightness in range(235, 255):
        moved = moved_at_random(region, head_with_lesion(brightness))
        (shift,) = np.unique(np.argwhere(moved) - np.argwhere(region), axis=0)
        places.add(tuple(shift))
        assert (distance_from(40, 40)[moved] < 35).mean() > 0.93
        assert region[moved].mean() <= 0.05
    assert len(places) > 15
    assert (moved_at_random(region, head_with_lesion(254)) == moved).all()


def test_a_region_that_fits_nowhere_keeps_its_size():
    corners = (distance_from(0, 0) < 9) | (distance_from(79, 79) < 9)
    for image in (head_with_lesion(), np.zeros((80, 80), np.uint8)):
        assert moved_at_random(corners, image).sum() == corners.sum()


def test_only_a_map_on_what_the_model_reads_is_faithful():
    def by_brightest_pixel(images):
        lesion = np.where(images.max(axis=(1, 2)) > 200, 0.9, 0.2)
        return np.stack([1 - lesion, lesion], axis=1)

    images = np.stack([head_with_lesion()] * 4)
    maps = np.stack([heat_at(30, 28), heat_at(30, 28), heat_at(55, 50), np.zeros((80, 80), np.float32)])
    right, other_class, wrong, empty = falls(
        by_brightest_pixel, images, maps, [1, 0, 1, 1], by_brightest_pixel(images)
    )
    assert right == pytest.approx((0.7, 0))
    assert other_class == pytest.approx((-0.7, 0))
    assert wrong.fall_hottest == 0
    assert empty == (0, 0)
