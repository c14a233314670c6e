"""Where a file's pixels lie in the patient, and how they were turned into slices."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fibonet.readers.orientation import Turn, turn_of_volume, turned_back

# Positions are stored as rounded text. Frames that are closer, in mm, are at one place.
SAME_PLACE = 0.01
# Of the gap between slices: how far one may lie from its place in an even stack.
_MOST_DRIFT = 0.1

Affine = NDArray[np.float64]


class Space(NamedTuple):
    """A grid of voxels, with its axes as the file stores them.

    Attributes:
        affine: From a voxel's indices to RAS.
        unit: The affine's, in mm; None where the file has no geometry.
        header: For a NIfTI file, a header that has its geometry and nothing else.
        is_placed: Whether the file says where the grid lies. Otherwise the affine is a convention.
        channels: How many volumes a 4D file has on this grid.
    """

    shape: tuple[int, ...]
    affine: Affine
    unit: float | None = 1.0
    header: Any = None
    is_placed: bool = True
    channels: int = 1


class StoredFrame(NamedTuple):
    """`number` counts from 1 in the file. `space` is of one slice, on the axes (column, row, frame)."""

    number: int
    space: Space | None = None


@dataclass(frozen=True, eq=False)
class Block:
    """Stored pixels that are turned together into slices: a volume's `space`, or some `frames`.

    Attributes:
        shape: Three axes, before the turn.
        pixel_area: In a slice, in mm²; None where the file does not say.
    """

    shape: tuple[int, ...]
    turn: Turn | None = None
    pixel_area: float | None = None
    space: Space | None = None
    frames: tuple[StoredFrame, ...] = ()

    @classmethod
    def of_volume(cls, space: Space) -> Self:
        steps = space.affine[:3, :3]
        turn = turn_of_volume(steps)
        area = None if space.unit is None else pixel_area(steps * space.unit, turn)
        return cls(three_axes(space.shape), turn, area, space)

    @property
    def turned_shape(self) -> tuple[int, ...]:
        """(slice, row, column)."""
        if self.turn is None:
            return self.shape
        return tuple(self.shape[axis] for axis in self.turn[:, 0].argsort())

    def as_stored(self, slices: NDArray[Any]) -> NDArray[Any]:
        return slices if self.turn is None else turned_back(slices, self.turn)


def three_axes(shape: tuple[int, ...]) -> tuple[int, ...]:
    """A NIfTI file may have two, or further ones of length 1."""
    return (*shape, 1)[:3]


def affine_of(steps: NDArray[Any], origin: Sequence[float] | NDArray[Any] = (0, 0, 0)) -> Affine:
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = steps, origin
    return affine


def pixel_area(steps: NDArray[Any], turn: Turn) -> float:
    """In the slices that `turn` makes."""
    _, down, across = steps.T[turn[:, 0].argsort()]
    return float(np.linalg.norm(np.cross(down, across)))


def stacked(frames: Sequence[StoredFrame]) -> tuple[Space, list[int]] | None:
    """The volume that frames form, and their order in it; None unless they are one evenly spaced stack."""
    spaces = [frame.space for frame in frames if frame.space]
    if len(spaces) < max(2, len(frames)) or len({space.shape for space in spaces}) > 1:
        return None
    affines = np.array([space.affine[:3] for space in spaces])
    across, down, _, _ = affines[0].T
    # Right-handed, as other converters write a series.
    normal = np.cross(across, down)
    places = affines[:, :, 3] @ normal / np.linalg.norm(normal)
    order = places.argsort()
    if np.diff(places[order]).min() < SAME_PLACE:
        return None
    corners = affines[order, :, 3]
    step = (corners[-1] - corners[0]) / (len(corners) - 1)
    drift = np.linalg.norm(corners - np.linspace(corners[0], corners[-1], len(corners)), axis=1).max()
    are_parallel = np.allclose(affines[:, :, :2], affines[0, :, :2], atol=1e-3)
    if not are_parallel or drift > _MOST_DRIFT * np.linalg.norm(step):
        return None
    affine = affine_of(np.column_stack([across, down, step]), corners[0])
    return Space((*spaces[0].shape[:2], len(spaces)), affine), order.tolist()
