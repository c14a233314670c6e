"""A slice's tumour mask, as pixels."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fibonet.data import dicom
from fibonet.data.images import UnreadableImage, decode_grey, has_image_content, open_image
from fibonet.data.probing import is_dicom_file
from fibonet.data.slices import read_slice

Mask = NDArray[np.bool_]

_DECODE_SIZE = 512
# Of a mask's highest value: above JPEG's ringing, and below label 1 of up to 7.
_THRESHOLD = 1 / 8
_PROPORTION_TOLERANCE = 0.03


def decode_mask(content: bytes) -> Mask:
    pixels = np.asarray(decode_grey(content, _DECODE_SIZE))
    # In a lossless file a 1 is a label. In a lossy one, with nothing brighter, it is noise.
    if 0 < pixels.max() <= 255 * _THRESHOLD and _is_lossy(content):
        return np.zeros(pixels.shape, bool)
    return pixels > pixels.max() * _THRESHOLD


def read_mask(file: Path, scan: Path, version: int) -> Mask:
    """Lying over the slice as it is read. A picture has no orientation, so it follows its DICOM scan's."""
    mask = decode_mask(read_slice(file, version))
    is_picture = file.is_file() and has_image_content(file)
    return dicom.turned_like(scan, mask, version) if is_picture and is_dicom_file(scan) else mask


def have_same_proportions(shape: tuple[int, ...], other: tuple[int, ...]) -> bool:
    return abs(shape[0] * other[1] / (shape[1] * other[0]) - 1) <= _PROPORTION_TOLERANCE


def sides_of(content: bytes) -> tuple[int, ...]:
    """From its header, the shorter first, as a picture may be turned when it is read."""
    try:
        with open_image(content) as image:
            return tuple(sorted(image.size))
    except Exception as error:  # A damaged file can fail in any way.
        raise UnreadableImage("damaged") from error


def _is_lossy(content: bytes) -> bool:
    with open_image(content) as image:
        # `VP8L` marks a lossless WebP.
        is_lossy_webp = image.format == "WEBP" and b"VP8L" not in content[:64]
        return (
            is_lossy_webp or image.format in ("JPEG", "MPO") or "jpeg" in str(image.info.get("compression"))
        )
