"""What a match of two keypoints implies for the whole head."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fibonet.data.grouping.keypoints import Points, Poses
from fibonet.data.preprocessing import HEAD_SIZE

MOST_ZOOM = 2.0
_MOST_SHIFT = 0.45 * HEAD_SIZE
# A keypoint's axis is rough, and shear turns each one differently.
_TURN_TOLERANCE, _STEP_TOLERANCE = 0.5, 0.25
_PIXEL_TOLERANCE = 2

Flags = NDArray[np.bool_]


class Motions(NamedTuple):
    """Mirroring if need be, multiplying by `turn` and a shift take each match's `start` to its `end`."""

    start: Points
    end: Points
    mirrored: Flags
    turn: Points

    @classmethod
    def between(cls, ours: Poses, theirs: Poses) -> Motions:
        mirrored = ours.mirrored != theirs.mirrored
        return cls(ours.places, theirs.places, mirrored, theirs.axes / _mirror(ours.axes, mirrored))

    @property
    def plausible(self) -> Flags:
        zoom, shift = np.abs(self.turn), np.abs(self.end - self.turn * _mirror(self.start, self.mirrored))
        return (zoom < MOST_ZOOM) & (zoom > 1 / MOST_ZOOM) & (shift < _MOST_SHIFT)

    def at(self, index: Any) -> Motions:
        return Motions(*(values[index] for values in self))

    def agree_with(self, others: Motions) -> Flags:
        turn, step = (self.turn + others.turn) / 2, others.end - self.end
        missed = np.abs(turn * _mirror(others.start - self.start, self.mirrored) - step)
        return (
            (self.mirrored == others.mirrored)
            & (np.abs(self.turn - others.turn) < _TURN_TOLERANCE * np.abs(turn))
            & (missed < _PIXEL_TOLERANCE + _STEP_TOLERANCE * np.abs(step))
        )

    def are_apart_from(self, others: Motions) -> Flags:
        """Two matches in one place say no more than one."""
        return np.abs(others.end - self.end) > 2 * _PIXEL_TOLERANCE


def _mirror(points: Points, mirrored: Flags) -> Points:
    return np.where(mirrored, points.conj(), points)
