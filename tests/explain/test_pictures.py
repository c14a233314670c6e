import numpy as np

from fibonet.data.phantoms import draw_phantom
from fibonet.explain.pictures import ScanPicture


def test_a_tumour_shows_under_the_heat_though_a_brighter_sequence_has_it_dark():
    (dark, mask), (bright, _) = (draw_phantom(label, 0, size=64) for label in ("dark_lesion", "solid_lesion"))
    t1, flair = (2.0 * dark).clip(0, 255).astype(np.uint8), bright
    backdrop = ScanPicture([t1, flair, np.zeros_like(t1)], ["t1", "flair", "missing"]).backdrop
    tissue = (bright > 50) & (mask == 0)
    assert np.median(backdrop[mask > 0]) > 1.5 * np.median(backdrop[tissue])


def test_a_grey_scan_is_its_own_backdrop():
    scan = draw_phantom("ring_lesion", 0, size=32)[0]
    np.testing.assert_array_equal(ScanPicture.of_image(scan, ()).backdrop, scan)
