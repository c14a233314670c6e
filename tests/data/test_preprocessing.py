import io

import cv2
import numpy as np
import pytest
from PIL import Image

from fibonet.data.phantoms import draw_phantom
from fibonet.data.preprocessing import Preprocessing
from fibonet.readers.base import UnreadableImage

SLICE = draw_phantom("ring_lesion", patient=1, size=120)[0][:, 10:]
DEEP = SLICE.astype(np.uint16)


def encoded(image, kind="PNG", mode=None, **options):
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    buffer = io.BytesIO()
    (image.convert(mode) if mode else image).save(buffer, kind, **options)
    return buffer.getvalue()


def difference(content, reference=SLICE):
    prepare = Preprocessing(64).image
    return np.abs(prepare(content).astype(int) - prepare(encoded(reference)))


SAME_SLICE = {
    "rgb": lambda: encoded(SLICE, mode="RGB"),
    "rgba": lambda: encoded(SLICE, mode="RGBA"),
    "grey and alpha": lambda: encoded(SLICE, mode="LA"),
    "palette": lambda: encoded(Image.fromarray(SLICE).convert("P").remap_palette(list(range(255, -1, -1)))),
    "bmp": lambda: encoded(SLICE, "BMP"),
    "webp": lambda: encoded(SLICE, "WEBP", lossless=True),
    "tiff": lambda: encoded(SLICE, "TIFF"),
    "12 bits": lambda: encoded(np.rint(DEEP * (4095 / 255)).astype(np.uint16)),
    "16 bits": lambda: encoded(DEEP * 257),
    "16-bit big-endian tiff": lambda: encoded((DEEP * 257).astype(">u2"), "TIFF"),
    "16-bit white is zero": lambda: encoded(65535 - DEEP * 257, "TIFF", tiffinfo={262: 0}),
    "signed": lambda: encoded(SLICE.astype(np.int32) * 8 - 1000, "TIFF"),
    "float": lambda: encoded(SLICE / np.float32(255), "TIFF"),
    "12-bit colour png": lambda: cv2.imencode(".png", np.dstack([DEEP * 16] * 3))[1].tobytes(),
    "12-bit colour tiff": lambda: cv2.imencode(".tiff", np.dstack([DEEP * 16] * 3))[1].tobytes(),
}


@pytest.mark.parametrize("form", SAME_SLICE)
def test_one_slice_gives_one_input(form):
    assert difference(SAME_SLICE[form]()).max() <= 1


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_exif_rotation(kind):
    exif = Image.Exif()
    exif[0x0112] = 6  # To be turned clockwise for viewing.
    options = {"quality": 98} if kind in ("JPEG", "WEBP") else {}
    assert difference(encoded(np.rot90(SLICE), kind, exif=exif, **options)).mean() < 2


def test_a_large_jpeg_decoded_small_matches_its_png():
    large = draw_phantom("ring_lesion", patient=1, size=630)[0]
    assert difference(encoded(large, "JPEG", mode="RGB", quality=95), large).mean() < 1.5


def test_transparent_pixels_are_black():
    hidden = SLICE < 30
    pixels = np.dstack([np.where(hidden, 255, SLICE)] * 3 + [np.where(hidden, 0, 255)]).astype(np.uint8)
    assert difference(encoded(pixels), np.where(hidden, 0, SLICE).astype(np.uint8)).max() == 0


def test_a_hot_pixel_does_not_darken_the_scan():
    pixels = DEEP * 4
    pixels[5, 5] = 65535
    assert difference(encoded(pixels)).mean() < 2


def test_a_blank_image_is_black():
    assert not Preprocessing(32).image(encoded(np.full((50, 70), 77, np.uint8))).any()


def test_thumbnails_do_not_depend_on_the_image_size():
    content = encoded(draw_phantom("ring_lesion", patient=1, size=630)[0], "JPEG")
    results = {size: Preprocessing(size).image_and_preview(content) for size in (64, 400)}
    np.testing.assert_equal(results[64][1], results[400][1])
    for size, (image, _) in results.items():
        np.testing.assert_array_equal(image, Preprocessing(size).image(content))


UNREADABLE = {
    "empty": lambda: b"",
    "not a JPEG": lambda: b"<html>404</html>",
    "damaged": lambda: encoded(SLICE, "JPEG")[:1500],
    "several frames": lambda: encoded(SLICE, "TIFF", save_all=True, append_images=[Image.fromarray(SLICE)]),
    "NaN": lambda: encoded(np.full((9, 9), np.nan, np.float32), "TIFF"),
    "limit": lambda: encoded(Image.new("1", (9000, 9000))),
}


@pytest.mark.parametrize("reason", UNREADABLE)
def test_unreadable_content_gives_its_reason(reason):
    with pytest.raises(UnreadableImage, match=reason):
        Preprocessing(32).image(UNREADABLE[reason]())
