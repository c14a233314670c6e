"""The channels of one scan: whether they are different sequences, and what stands in for a missing one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fibonet.readers.base import COLOURS, UnreadableImage
from fibonet.readers.pictures import decode_channels, decode_grey

_SIDE = 32
# Of the brightest value. Below it lies the air, which is alike in every sequence.
_HEAD_LEVEL = 0.15
_LEAST_CELLS = 24
_OUTLIER_SHARE = 0.3
# Errors of a fit, as shares of half the channel's mean. On the public grey sets JPEG's colour noise leaves up
# to 0.06, and a stand-in of TCGA-LGG under 0.01, where its true sequences leave about 0.2.
_SAME, _DIFFERENT, _STRIKING = 0.015, 0.08, 1.0


def decode_sequences(content: bytes, names: Sequence[str], at_least: int) -> list[Image.Image]:
    """A plane for each of `names`. A grey picture is given for all of them."""
    planes = decode_channels(content, at_least)
    if len(planes) == len(COLOURS) and set(names) <= set(COLOURS):
        return [planes[COLOURS.index(name)] for name in names]
    if len(planes) == len(names):
        return planes
    if len(planes) > 1 and are_sequences(np.dstack(planes)):
        raise UnreadableImage(f"has {len(planes)} channels, but the sequences are {', '.join(names)}")
    return [decode_grey(content, at_least)] * len(names)


def with_stand_ins(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Each blank channel of an image (H, W, C) becomes the mean of the others."""
    present = image.any(axis=(0, 1))
    if present.all() or not present.any():
        return image
    return np.where(present, image, as_grey(image[..., present])[..., None])


def as_grey(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The mean of the channels of an image (H, W, C). A grey one (H, W) stays as it is."""
    return image if image.ndim == 2 else np.rint(image.mean(axis=-1, dtype=np.float32)).astype(np.uint8)


def are_sequences(image: NDArray[Any]) -> bool | None:
    """Whether the channels of an image (H, W, C) are more than one grey scan. None if it shows too little.

    A tint is linear in the other channels. JPEG's colour noise averages out, and an annotation covers too
    little of the head to move a median.
    """
    if (cells := _head_cells(image)) is None:
        return None
    errors = _fit_errors(cells)
    is_tinted = np.median(np.ptp(cells, axis=1)) > _DIFFERENT * np.median(cells.max(axis=1))
    return any(np.median(error) > _DIFFERENT or (is_tinted and error.max() > _STRIKING) for error in errors)


def lacks_a_sequence(image: NDArray[np.uint8]) -> bool:
    """Whether a channel only stands in, as a copy or a mean of others."""
    cells = _head_cells(image) if image.ndim == 3 else None
    return cells is not None and any(
        np.median(error) < _SAME and error.max() < _STRIKING for error in _fit_errors(cells)
    )


def _head_cells(image: NDArray[Any]) -> NDArray[Any] | None:
    """Coarse cells by channels, without the air."""
    import cv2

    coarse = cv2.resize(image.astype(np.float32), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    cells = coarse.reshape(_SIDE**2, -1).astype(float)
    cells -= cells.min(axis=0)
    in_head = (cells > _HEAD_LEVEL * cells.max(axis=0)).any(axis=1)
    return cells[in_head] if in_head.sum() >= _LEAST_CELLS else None


def _fit_errors(cells: NDArray[Any]) -> list[NDArray[Any]]:
    """For each channel after the first, how far each cell is from a linear fit on the channels before it."""
    errors = []
    for channel in range(1, cells.shape[1]):
        values, others = cells[:, channel], np.column_stack([cells[:, :channel], np.ones(len(cells))])
        kept = np.ones(len(values), bool)
        # Again without the cells that fit worst, or an annotation would tilt the fit.
        for _ in range(3):
            error = np.abs(values - others @ np.linalg.lstsq(others[kept], values[kept])[0])
            kept = error <= np.quantile(error, 1 - _OUTLIER_SHARE)
        errors.append(error / max(values.mean() / 2, 1e-6))
    return errors
