"""What the module of a file format returns, and what it refuses."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray

from fibonet.errors import FibonetError

# Of the preprocessing, which begins with reading. Checkpoints carry it. Whatever changes a pixel, or which
# slices are used, needs a new version beside the old. Version 1 takes DICOM frames as they are stored, and
# keeps scouts, slices with empty masks, and a bare `mask.png` as a scan. It finds no NRRD, Analyze or NumPy
# files in a folder.
VERSION = 2
MAX_PIXELS = 8192 * 8192
MAX_VOXELS = 2**28
# As names of sequences, these are for pictures.
COLOURS, GREY = ("red", "green", "blue"), "grey"

# Not one array, as the stacks of an enhanced DICOM file may be turned to different shapes.
Stack = list[NDArray[Any]]


class UnreadableImage(FibonetError):
    """One file that cannot be used. The message is the reason alone."""


class NotOneVolume(UnreadableImage):
    """A time series, or a volume of colours or vectors."""


class NoScan(UnreadableImage):
    """A sound file of something else, such as a vector of labels."""


class Contents(NamedTuple):
    """What a file holds, where its format allows one slice or a volume, with or without a mask."""

    is_slice: bool
    has_mask: bool


class Volume(NamedTuple):
    """Voxels on three axes, as the file stores them.

    Attributes:
        steps: A column for each axis: the move from one voxel to the next, in RAS.
    """

    voxels: NDArray[Any]
    steps: NDArray[Any]


@dataclass(frozen=True)
class LabelledSlice:
    """A slice from a file that also holds its mask, class and patient."""

    image: NDArray[Any]
    mask: NDArray[Any]
    label: str
    patient: str


@dataclass(frozen=True)
class Header:
    """What is known of a file before its pixels are decoded.

    Attributes:
        stacks: The number of slices in each. There are none in a report or the like.
        place: Orders a series' slices.
        kind: What its pictures are if they are no scans, such as scouts; otherwise ''.
        planes: Of the frames that its slices come from.
        other_frames: How many frames are left out, as they are no scans.
        acquisition: Tells series apart that an anonymiser gave one id.
    """

    patient: str
    study: str
    series: str
    stacks: tuple[int, ...]
    place: float
    kind: str = ""
    planes: tuple[int | None, ...] = ()
    other_frames: int = 0
    acquisition: tuple[str, ...] = ()

    @property
    def slices(self) -> int:
        return sum(self.stacks)


def require_volume_size(shape: tuple[int, ...]) -> None:
    """To call with a header's shape, before any voxel is decoded."""
    if math.prod(shape) > MAX_VOXELS:
        raise UnreadableImage(f"more than the limit of {MAX_VOXELS:,} voxels")
    if math.prod(shape[3:]) > 1:
        raise NotOneVolume("not a single 3D volume; save each with one value a voxel")
