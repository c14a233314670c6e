"""How much the slices of a volume show."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fibonet.readers.base import Stack

# Of a volume's fullest slice. The specks at the ends of stripped brains would pass for copies of each other.
_LEAST_SHARE = 0.02


def filled_areas(stack: Stack) -> NDArray[Any]:
    """How many pixels are unlike the corner, in the channel that has most. It is 0 for a blank slice."""
    return np.array([np.count_nonzero(one != one[..., :1, :1], axis=(-2, -1)).max() for one in stack])


def are_faint(areas: NDArray[Any]) -> NDArray[np.bool_]:
    """Blank or nearly so, beside the volume's other slices. The fullest never is."""
    return areas < _LEAST_SHARE * areas.max()
