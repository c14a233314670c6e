"""What an array is, by its shape and its values, as it has no header to say so."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fibonet.readers.base import NoScan, UnreadableImage, require_volume_size

DATA_SET = "a set of several scans, by its {}; save each scan as a file of its own, in its class's folder"
_LEAST_SIDE = 16
_MOST_ELONGATED = 3
# Up to this many could as well be colours or MRI sequences as slices.
_MOST_CHANNELS = 4
_MOST_SLICES = 1024
# Fewer may be thick slices, or a few that were picked from several planes.
_LEAST_SLICES_TO_JUDGE = 32
# Of the difference between pixels or slices that lie far apart: neighbours in a scan differ by less.
_UNRELATED = 0.75
_SAMPLED_SIDE = 32
_MASK_VALUES = 256


def is_picture(shape: tuple[int, ...]) -> bool:
    """Whether its two longest axes could be a slice's, unlike those of a vector or of most tables."""
    short, long = sorted((1, 1, *shape))[-2:]
    return short >= _LEAST_SIDE and (len(shape) > 2 or long <= _MOST_ELONGATED * short)


def bare_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Without a batch or a channel of one."""
    while len(shape) > 2 and 1 in shape:
        axis = shape.index(1)
        shape = shape[:axis] + shape[axis + 1 :]
    return shape


def slice_axis(shape: tuple[int, ...]) -> int | None:
    """For a bare shape: 0 or 2 in a volume, and None in one slice, grey or in colour."""
    size = " × ".join(map(str, shape))
    is_one_slice = len(shape) == 2 or shape[2:] == (3,)
    if not is_picture(shape[:2] if is_one_slice else shape):
        raise NoScan(f"an array of shape {size or '()'}, which is no scan; give a slice or a volume")
    require_volume_size((math.prod(shape),))
    if is_one_slice:
        return None
    if len(shape) > 3:
        raise UnreadableImage(
            f"an array of {size} holds several scans or sequences; save each as a 2D or 3D array of its own"
        )
    first, middle, last = shape
    if first != last and (middle == last or 2 * first <= min(middle, last)):
        axis = 0
    elif first != last and (first == middle or 2 * last <= min(first, middle)):
        axis = 2
    else:
        raise UnreadableImage(f"the slices of {size} could lie along any axis; save it as NIfTI or NRRD")
    if shape[axis] <= _MOST_CHANNELS:
        raise UnreadableImage(
            f"{size} could be slices, colours or sequences; save each slice as a 2D array, "
            "or as height × width × 3"
        )
    if shape[axis] > _MOST_SLICES:
        raise UnreadableImage(DATA_SET.format(f"{shape[axis]:,} slices"))
    return axis


def require_one_scan(slices: NDArray[Any]) -> None:
    """Refuses a table or a data set that has a scan's shape. The axes are (slice, row, column)."""
    count, rows, columns = slices.shape
    # A table is hardly ever square, and has more values than a mask.
    if count == 1 and rows != columns and slices.dtype.kind == "f" and len(np.unique(slices)) > _MASK_VALUES:
        if _is_unordered(slices[0]) or _is_unordered(slices[0].T):
            raise UnreadableImage(
                "a table of numbers, as its neighbouring values are unrelated; move it away from the scans"
            )
    elif count >= _LEAST_SLICES_TO_JUDGE:
        sample = slices[:, :: max(1, rows // _SAMPLED_SIDE), :: max(1, columns // _SAMPLED_SIDE)]
        # In mere noise the rows are unordered too.
        if _is_unordered(sample) and not _is_unordered(sample.swapaxes(0, 1)):
            raise UnreadableImage(DATA_SET.format("unrelated slices"))


def _is_unordered(array: NDArray[Any]) -> bool:
    """Whether neighbours along the first axis differ about as much as entries that lie far apart."""
    values, far = array.reshape(len(array), -1).astype(np.float64), len(array) // 3
    # The median, as most slices of a mask are empty.
    near_gap, far_gap = (np.median(np.abs(values[step:] - values[:-step]).mean(axis=1)) for step in (1, far))
    return bool(near_gap > _UNRELATED * far_gap)
