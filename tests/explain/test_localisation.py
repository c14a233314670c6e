import io

import numpy as np
import pytest
from PIL import Image

from fibonet.data.manifests.masks import decode_mask
from fibonet.data.outlines import placed
from fibonet.data.preprocessing import Preprocessing
from fibonet.explain.figures import avg2max
from fibonet.explain.localisation import centre_hit, hit


def encoded(pixels, kind="PNG"):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind)
    return file.getvalue()


@pytest.mark.parametrize("crop", [False, True])
def test_heat_returns_to_its_place_in_the_original(crop):
    original = np.zeros((300, 500), np.uint8)
    original[40:200, 250:480] = 100
    original[60:80, 420:450] = 255
    image, box = Preprocessing(96, crop=crop).image_and_box(encoded(original))
    assert ((image > 0).mean() > 0.9) == crop
    rows, columns = np.nonzero(placed(np.float32(image > 200), box, original.shape) > 0.5)
    assert (rows.mean(), columns.mean()) == pytest.approx((69.5, 434.5), abs=2.5)


def test_hits_by_hand():
    mask = np.array([[True, False], [False, False]])
    assert hit(np.float32([[3, 1], [0, 0]]), mask) == (True, 0.75)
    assert hit(np.float32([[1, 3], [0, 0]]), mask) == (False, 0.25)
    assert hit(np.zeros((2, 2), np.float32), mask) == (False, 0.0)


def test_the_centre_guess():
    mask = np.zeros((101, 101), bool)
    mask[:, :50] = True
    assert centre_hit(mask) == (False, pytest.approx(0.49, abs=0.01))
    assert centre_hit(~mask).peak_in_tumour


@pytest.mark.parametrize(("values", "kind"), [((255, 255), "JPEG"), ((1, 1), "PNG"), ((1, 4), "PNG")])
def test_masks_as_people_save_them(values, kind):
    pixels = np.zeros((64, 64), np.uint8)
    pixels[10:20, 10:30], pixels[20:30, 10:30] = values
    assert (decode_mask(encoded(pixels, kind)) != (pixels > 0)).sum() <= 2


def test_avg2max_halves_the_scan_and_darkens_an_edge_most():
    pixels = np.zeros((16, 16), np.uint8)
    pixels[:, 9:] = 200
    pooled = np.asarray(avg2max(pixels))
    assert pooled.shape == (8, 8)
    assert pooled[4, 4] < pooled[4, 7] < pooled[4, 0]
