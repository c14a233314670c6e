"""Turning voxels so that their slices look as in a DICOM viewer, whatever format held them.

Axes are (slice, row, column). For axial slices they run foot to head, front to back, and from the patient's
right to left. `steps` has a column for each stored axis: the move from one voxel to the next, in RAS.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# The directions of the axes of sagittal, coronal and axial slices.
_PLANES = ("LIP", "PIL", "SPL")
_AXIAL = 2
_THICK = 2

# nibabel's orientation array: for each stored axis, its new place and whether it is flipped (-1).
Turn = NDArray[np.float64]


def from_lps(steps: NDArray[Any]) -> NDArray[Any]:
    """DICOM and ITK count towards the left and the back, NIfTI towards the right and the front."""
    return steps * [[-1], [-1], [1]]


def plane_across(steps: NDArray[Any], axis: int) -> int:
    """The plane nearest to the slices along `axis`: 0 for sagittal, 1 for coronal and 2 for axial."""
    return int(_stored(steps)[axis, 0])


def turn_to_plane(steps: NDArray[Any], plane: int) -> Turn:
    from nibabel import orientations

    return orientations.ornt_transform(_stored(steps), orientations.axcodes2ornt(_PLANES[plane]))


def turn_of_volume(steps: NDArray[Any], axial: bool = False) -> Turn:
    """To axial slices. Unless `axial`, a stack of thick coronal or sagittal slices keeps its plane."""
    spacing = np.linalg.norm(steps, axis=0)
    is_stack = not axial and spacing.max() >= _THICK * np.median(spacing)
    return turn_to_plane(steps, plane_across(steps, int(spacing.argmax())) if is_stack else _AXIAL)


def turned(voxels: NDArray[Any], turn: Turn) -> NDArray[Any]:
    from nibabel import orientations

    return orientations.apply_orientation(voxels, turn)


def turned_back(slices: NDArray[Any], turn: Turn) -> NDArray[Any]:
    stored_axes = turn[:, 0].argsort()
    return turned(slices, np.column_stack([stored_axes, turn[stored_axes, 1]]))


def _stored(steps: NDArray[Any]) -> Turn:
    from nibabel import affines, orientations

    return orientations.io_orientation(affines.from_matvec(steps))
