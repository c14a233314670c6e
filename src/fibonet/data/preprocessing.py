"""From a file's bytes to the square 8-bit image that a model sees, and the previews that group it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fibonet.data.channels import decode_sequences, with_stand_ins
from fibonet.errors import FibonetError
from fibonet.readers.base import COLOURS, VERSION
from fibonet.readers.pictures import decode_grey

DEFAULT_SIZE = 128
THUMBNAIL_SIZE = 32
HEAD_SIZE = 96
# Caches know a slice by its bytes, and from those on the versions agree so far.
_CACHE_VERSION = 2
_DECODE_SIZE = 256
CLIPPED_SHARE = 0.001
_CLIPPED_OF_HEAD = 0.005
# A margin varies less than this share of the most varied row.
_PLAIN_SHARE = 0.2
# Padding is brighter than the darkest part by this share of the range.
_PADDING_SHARE = 0.2
_MARGIN_STEPS = 64
# For the crop. The threshold is above a scan's background noise, and below its tissue.
_THRESHOLD = 25
_BLUR = (5, 5)
_OPENINGS = 2
_HEAD_SHARE = 0.9

Pixels = NDArray[np.uint8]


class Preview(NamedTuple):
    """What grouping sees of a scan. It never depends on the settings, so all runs get the same split.

    Attributes:
        head: The scan without plain margins, in its own proportions, amid zeros. It has no zero itself.
    """

    thumbnail: Pixels
    head: Pixels


class Box(NamedTuple):
    """Edges as shares of an image's width and height."""

    left: float = 0.0
    top: float = 0.0
    right: float = 1.0
    bottom: float = 1.0

    def in_pixels(self, width: int, height: int) -> tuple[float, float, float, float]:
        return self.left * width, self.top * height, self.right * width, self.bottom * height


@dataclass(frozen=True)
class Preprocessing:
    """Resized to `size` × `size`, and stretched so that bit depth makes no difference.

    An image is (H, W) or, with several sequences, (H, W, C). Each sequence is stretched by itself.

    Attributes:
        crop: Keep only the box around the head, and resize that bicubically.
        sequences: The names of the channels that are kept. Without any, colours are mixed to grey.
    """

    size: int
    version: int = VERSION
    crop: bool = False
    sequences: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        # JSON gives a list.
        object.__setattr__(self, "sequences", tuple(self.sequences))
        if not 32 <= self.size <= 1024:
            raise FibonetError(f"data.image_size must be from 32 to 1024, not {self.size}.")
        if not 1 <= self.version <= VERSION:
            raise FibonetError(f"Preprocessing version {self.version} is unknown. Upgrade fibonet.")

    @property
    def key(self) -> str:
        """Equal where the same bytes give the same pixels."""
        cropped = "-cropped" if self.crop else ""
        # Only a colour's name picks a channel, and the user's other names may not suit a file's name.
        channels = "".join(f"-{name}" if name in COLOURS else "-sequence" for name in self.sequences)
        return f"{self.size}px{cropped}{channels}-v{_CACHE_VERSION}"

    @property
    def channels(self) -> int:
        return max(1, len(self.sequences))

    @property
    def shape(self) -> tuple[int, ...]:
        """Of an image."""
        return (self.size, self.size, self.channels)[: 3 if self.channels > 1 else 2]

    def image(self, content: bytes) -> Pixels:
        return self.image_and_box(content)[0]

    def image_and_box(self, content: bytes) -> tuple[Pixels, Box]:
        """The box is the part of the original that the image shows."""
        if not self.sequences:
            grey = decode_grey(content, self._decode_size)
            box = _head_box(grey) if self.crop else Box()
            return self._framed(grey, box), box
        box = self.box(content)
        planes = decode_sequences(content, self.sequences, self._decode_size)
        return with_stand_ins(np.dstack([self._framed(plane, box) for plane in planes])).reshape(
            self.shape
        ), box

    def box(self, content: bytes) -> Box:
        return _head_box(decode_grey(content, self._decode_size)) if self.crop else Box()

    def image_and_preview(self, content: bytes) -> tuple[Pixels, Preview]:
        grey = decode_grey(content, _DECODE_SIZE)
        if self.sequences or self.size > _DECODE_SIZE:
            return self.image(content), _preview(grey)
        return self._framed(grey, _head_box(grey) if self.crop else Box()), _preview(grey)

    @property
    def _decode_size(self) -> int:
        return max(self.size, _DECODE_SIZE)

    def _framed(self, plane: Image.Image, box: Box) -> Pixels:
        if not self.crop:
            return _square(plane, self.size)
        return stretched(plane.resize((self.size,) * 2, Image.Resampling.BICUBIC, box.in_pixels(*plane.size)))


def preview(content: bytes) -> Preview:
    return _preview(decode_grey(content, _DECODE_SIZE))


def picture(content: bytes, longest: int) -> Pixels:
    """The whole scan in its own proportions, for a reader: stretched alike, and at most `longest` a side."""
    grey = decode_grey(content, longest)
    grey.thumbnail((longest, longest), Image.Resampling.BILINEAR)
    return stretched(grey)


def contour_box(pixels: NDArray[np.uint8]) -> Box:
    """For an 8-bit image at its full range. One without a bright region is kept whole."""
    import cv2

    bright = (cv2.GaussianBlur(pixels, _BLUR, 0) > _THRESHOLD).astype(np.uint8)
    # Erosion, then dilation, removes specks and lettering.
    opened = cv2.morphologyEx(bright, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8), iterations=_OPENINGS)
    contours, _ = cv2.findContours(opened, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return Box()
    areas = [cv2.contourArea(contour) for contour in contours]
    # A dark scan falls apart, and its largest piece alone could leave the tumour out.
    head = (
        contours[areas.index(max(areas))]
        if max(areas) >= _HEAD_SHARE * sum(areas)
        else np.concatenate(contours)
    )
    left, top, width, height = cv2.boundingRect(head)
    rows, columns = pixels.shape
    return Box(left / columns, top / rows, (left + width) / columns, (top + height) / rows)


def _head_box(grey: Image.Image) -> Box:
    # At one size, so that the crop's kernels mean the same at any resolution.
    return contour_box(_square(grey, _DECODE_SIZE))


def _preview(grey: Image.Image) -> Preview:
    import cv2

    pixels = np.asarray(grey)
    # Twice, as a black background may lie within padding of another shade.
    for _ in range(2):
        coarse = cv2.resize(pixels, (_MARGIN_STEPS,) * 2, interpolation=cv2.INTER_AREA)
        pixels = pixels[_varying(coarse, len(pixels)), _varying(coarse.T, pixels.shape[1])]
    zoom = HEAD_SIZE / max(pixels.shape)
    height, width = (max(1, round(side * zoom)) for side in pixels.shape)
    small = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC)
    head = np.zeros((HEAD_SIZE, HEAD_SIZE), np.uint8)
    top, left = (HEAD_SIZE - height) // 2, (HEAD_SIZE - width) // 2
    head[top : top + height, left : left + width] = stretched(small, _CLIPPED_OF_HEAD).clip(min=1)
    return Preview(_square(grey, THUMBNAIL_SIZE), head)


def _varying(coarse: NDArray[Any], height: int) -> slice:
    """The rows between the plain margins, of an image of that height."""
    spreads = coarse.std(axis=1)
    rows = np.flatnonzero(spreads >= _PLAIN_SHARE * spreads.max()).tolist() or [0, len(coarse) - 1]
    start, end = rows[0], rows[-1] + 1
    # A row of background is left around the head, but none of padding, whose edge would pass for detail.
    is_padding = coarse.mean(axis=1) - coarse.min() > _PADDING_SHARE * np.ptp(coarse)
    is_narrow = end - start < 4
    start += 1 if start > 0 and is_padding[start - 1] and not is_narrow else -1
    end += -1 if end < len(coarse) and is_padding[end] and not is_narrow else 1
    return slice(max(start, 0) * height // len(coarse), -(-end * height // len(coarse)))


def _square(grey: Image.Image, size: int) -> Pixels:
    return stretched(grey.resize((size, size), Image.Resampling.BILINEAR))


def stretched(grey: Image.Image | NDArray[Any], clipped_share: float = CLIPPED_SHARE) -> Pixels:
    pixels = np.asarray(grey)
    # Percentiles, because a few hot pixels would otherwise darken a whole 16-bit scan.
    ranked = np.sort(pixels, axis=None)
    clipped = int(clipped_share * ranked.size)
    low, high = ranked[clipped], ranked[-1 - clipped]
    if low == high:
        return np.zeros(pixels.shape, np.uint8)
    return np.rint((pixels.clip(low, high) - low) * (255 / (high - low))).astype(np.uint8)
