"""An image file as grey pixels or as its channels. Axes are (row, column), upright as a viewer shows it."""

import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, ImageOps, UnidentifiedImageError

from fibonet.readers.base import MAX_PIXELS, UnreadableImage
from fibonet.readers.quiet import quietly

NAMES = ("JPEG", "PNG", "WebP", "BMP", "TIFF", "GIF")
SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif"),
    # These are not decoded. They are listed so that they are reported, not dropped.
    *(".heic", ".avif", ".jp2", ".pgm"),
)
MAX_FILE_BYTES = 512 * 2**20
_DECODERS = tuple(name.upper() for name in NAMES)
_FLOAT_MAP = b"Pf\n"
_FLOAT_HEADER = re.compile(rb"Pf\n(\d{1,5}) (\d{1,5})\n-1\.0\n")
_QUARTER_TURNS = (5, 6, 7, 8)
# The chunks, and the keywords of text chunks, in which a PNG can have an orientation.
_PNG_METADATA = (b"eXIf", b"exif", b"XML:com.adobe.xmp")


class NotAPicture(UnreadableImage):
    """Content that no decoder knows."""


@quietly()
def has_image_content(path: Path) -> bool:
    try:
        with Image.open(path, formats=_DECODERS):
            return True
    except UnidentifiedImageError:
        return False
    except Exception:  # A damaged image still counts, so that reading it reports the damage.
        return True


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UnreadableImage(f"larger than the limit of {MAX_FILE_BYTES >> 20} MB")
        return path.read_bytes()
    except OSError as error:
        raise UnreadableImage(error.strerror or str(error)) from error


def as_float_image(pixels: NDArray[Any]) -> bytes:
    """A portable float map. Runs know their scans by a hash of these bytes, so they must never change."""
    height, width = pixels.shape
    return b"%b%d %d\n-1.0\n" % (_FLOAT_MAP, width, height) + pixels[::-1].astype("<f4").tobytes()


def as_float_stack(planes: Sequence[NDArray[Any]]) -> bytes:
    """One slice in several sequences, as a float map after another. A missing sequence is blank."""
    return b"".join(map(as_float_image, planes))


@quietly()
def open_image(content: bytes) -> ImageFile.ImageFile:
    return Image.open(io.BytesIO(content), formats=("PPM",) if content.startswith(_FLOAT_MAP) else _DECODERS)


def decode_grey(content: bytes, at_least: int) -> Image.Image:
    """Float pixels on the file's own scale. A large JPEG is decoded smaller, down to `at_least` a side.

    Of a stack, it is the first sequence that is not blank.
    """
    planes = _decode(content, at_least, "L")
    return planes[0] if len(planes) == 1 else next(filter(is_filled, planes), planes[0])


def decode_channels(content: bytes, at_least: int) -> list[Image.Image]:
    """As `decode_grey`, but each sequence of a stack, or red, green and blue. A grey file has one channel."""
    return _decode(content, at_least, "RGB")


def is_filled(plane: Image.Image) -> bool:
    low, high = plane.getextrema()
    return low != high


@quietly()
def _decode(content: bytes, at_least: int, mode: str) -> list[Image.Image]:
    if len(planes := _stacked(content)) > 1:
        return [decode_grey(plane, at_least) for plane in planes]
    try:
        image = open_image(content)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        # The further frames of a camera's JPEG (MPO) are previews.
        if image.format != "MPO" and getattr(image, "is_animated", False):
            raise UnreadableImage("holds several frames; save each slice as its own file")
        if image.mode in ("RGB", "RGBA") and any(";16" in str(tile.args) for tile in image.tile):
            return _decode_deep_colour(content, mode)
        image.draft(mode, (at_least, at_least))
        # Pillow inverts a white-is-zero TIFF only up to 8 bits.
        inverted = getattr(image, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == 0
        ImageOps.exif_transpose(image, in_place=True)
        return _as_floats(image, inverted, mode)
    except UnreadableImage:
        raise
    except Image.DecompressionBombError as error:
        raise UnreadableImage(f"more than the limit of {MAX_PIXELS:,} pixels") from error
    except UnidentifiedImageError as error:
        if not content:
            raise UnreadableImage("empty file") from error
        raise NotAPicture(f"not a {', '.join(NAMES)} or other known image") from error
    except Exception as error:  # Pillow's decoders raise many unrelated types on damaged files.
        raise UnreadableImage(f"damaged ({error})") from error


@quietly()
def upright_shape(content: bytes) -> tuple[int, int]:
    """Of what `decode_grey` gives at full size, for content that it can decode."""
    with open_image(content) as image:
        width, height = image.size
        # Pillow gives a TIFF's size as turned, and would decode a whole PNG to look for its orientation.
        is_plain_png = image.format == "PNG" and not any(word in content for word in _PNG_METADATA)
        if image.format == "TIFF" or is_plain_png:
            return height, width
        is_turned = image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS
    return (width, height) if is_turned else (height, width)


def _stacked(content: bytes) -> list[bytes]:
    """The float maps in `content`, which are of one size."""
    if not (header := _FLOAT_HEADER.match(content)):
        return []
    size = header.end() + 4 * int(header[1]) * int(header[2])
    is_stack = len(content) % size == 0 and content.startswith(header[0], size)
    return [content[start : start + size] for start in range(0, len(content), size)] if is_stack else []


def _as_floats(image: Image.Image, inverted: bool, mode: str) -> list[Image.Image]:
    if image.mode.startswith(("I", "F")):
        pixels = np.asarray(image, dtype=np.float32)
        if not np.isfinite(pixels).all():
            raise UnreadableImage("holds NaN or infinite pixels")
        return [Image.fromarray(-pixels if inverted else pixels)]
    mode = "L" if Image.getmodebase(image.mode) == "L" else mode
    if image.has_transparency_data:
        # Transparent pixels hold arbitrary colours; a scan's background is black.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    image = image.convert(mode)
    return [band.convert("F") for band in ([image] if mode == "L" else image.split())]


def _decode_deep_colour(content: bytes, mode: str) -> list[Image.Image]:
    # Pillow keeps only the high byte of 16-bit colour, which leaves a 12-bit scan 16 grey levels.
    import cv2

    colours = cv2.IMREAD_GRAYSCALE if mode == "L" else cv2.IMREAD_COLOR_RGB
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_ANYDEPTH | colours)
    if pixels is None:
        raise UnreadableImage("damaged")
    return [Image.fromarray(plane.astype(np.float32)) for plane in np.atleast_3d(pixels).transpose(2, 0, 1)]
