"""The volumes and the mask of a study on the grid of its reference, by their headers."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fibonet.readers.base import UnreadableImage
from fibonet.readers.formats import read_channels, read_space, read_volume
from fibonet.readers.geometry import Affine, Block
from fibonet.readers.study_paths import ResampledMask, Study

# In voxels. Headers store their numbers rounded.
_SAME_VOXEL = 0.01
_LEAST_OVERLAP = 0.1
_SAMPLES_AN_AXIS = 16
# A slice is known by a hash of its pixels, so no machine's own rounding may reach them.
_PRECISION = 2.0**-24


class Grid(NamedTuple):
    """Of a volume as it is read, on the axes (slice, row, column).

    Attributes:
        affine: From a voxel's indices to RAS, in mm.
        is_placed: Whether the file says where it lies. Otherwise the affine is a convention.
    """

    shape: tuple[int, ...]
    affine: Affine
    is_placed: bool

    @classmethod
    def of(cls, file: Path) -> Self:
        from nibabel.orientations import inv_ornt_aff

        space = read_space(file)
        if not (np.isfinite(space.affine).all() and np.linalg.det(space.affine)):
            raise UnreadableImage("its header has no usable geometry; convert it again")
        block = Block.of_volume(space)
        affine = np.diag([space.unit or 1.0] * 3 + [1.0]) @ space.affine
        return cls(block.turned_shape, affine @ inv_ornt_aff(block.turn, block.shape), space.is_placed)

    def indices_in(self, other: Grid) -> Affine:
        """From a voxel's indices here to those of the same place in the other."""
        return np.round(np.linalg.solve(other.affine, self.affine) / _PRECISION) * _PRECISION

    def is_same(self, other: Grid) -> bool:
        points = self._samples()
        drift = np.abs(points @ self.indices_in(other).T - points).max()
        return self.shape == other.shape and bool(drift < _SAME_VOXEL)

    def overlaps(self, other: Grid) -> bool:
        return max(self._share_within(other), other._share_within(self)) >= _LEAST_OVERLAP

    def _share_within(self, other: Grid) -> float:
        places = (self._samples() @ self.indices_in(other).T)[:, :3] + 0.5
        return float(((places >= 0) & (places <= other.shape)).all(axis=1).mean())

    def _samples(self) -> NDArray[Any]:
        axes = [np.linspace(0, side - 1, _SAMPLES_AN_AXIS) for side in self.shape]
        return np.stack(np.meshgrid(*axes, [1.0]), axis=-1).reshape(-1, 4)


def read_study(study: Study) -> NDArray[Any]:
    """On the axes (slice, channel, row, column). A missing sequence is blank."""
    with _naming(study.reference):
        target = Grid.of(study.reference)
        is_4d = any(member and member.number for member in study.members)
        in_reference = read_channels(study.reference) if is_4d else []
    channels = []
    for member in study.members:
        if member is None:
            channels.append(np.zeros(target.shape, np.uint8))
        elif member.number > len(in_reference):
            raise UnreadableImage(f"the file has volumes 1 to {len(in_reference)}")
        elif member.number:
            channels.append(in_reference[member.number - 1])
        else:
            with _naming(member.file):
                channels.append(_on_grid(member.file, target, study.reference))
    is_narrow = np.result_type(*channels).itemsize <= 2
    return np.stack(channels, axis=1, dtype=None if is_narrow else np.float32)


def needs_resampling(mask: Path, study: Study) -> bool:
    """Not if its header has lost its geometry, as it then still fits a volume of its shape."""
    grid, target = Grid.of(mask), Grid.of(study.reference)
    if grid.is_same(target) or not (grid.is_placed and target.is_placed and grid.overlaps(target)):
        return False
    # Tools that know no geometry write the identity, in RAS or in LPS.
    is_identity = np.array_equal(np.abs(read_space(mask).affine), np.eye(4))
    return not is_identity or any(grid.is_same(Grid.of(file)) for file in study.files)


def read_resampled_mask(source: ResampledMask) -> NDArray[Any]:
    """On the axes (slice, row, column) of the reference."""
    target = Grid.of(source.reference)
    indices = target.indices_in(Grid.of(source.mask))
    return _resampled(read_volume(source.mask), indices, target.shape, are_labels=True)


def _on_grid(file: Path, target: Grid, reference: Path) -> NDArray[Any]:
    grid = Grid.of(file)
    if grid.is_same(target):
        return read_volume(file)
    # Converters that know no geometry write the identity.
    are_identities = all(np.array_equal(read_space(one).affine, np.eye(4)) for one in (file, reference))
    if are_identities or not (grid.is_placed and target.is_placed):
        raise UnreadableImage(
            f"on another grid than {reference.name}, and their headers do not both say where they lie; "
            "convert them with their geometry, or resample them onto one grid"
        )
    if not grid.overlaps(target):
        raise UnreadableImage(f"by their headers, it hardly overlaps {reference.name}; register them first")
    return _resampled(read_volume(file), target.indices_in(grid), target.shape)


def _resampled(
    voxels: NDArray[Any], indices: Affine, shape: tuple[int, ...], are_labels: bool = False
) -> NDArray[Any]:
    """Linearly, and labels by the nearest voxel. What the volume does not cover is blank."""
    import SimpleITK

    # ITK's arrays have the axes reversed.
    image = SimpleITK.GetImageFromArray(np.ascontiguousarray(voxels, np.float32))
    matrix, shift = indices[2::-1, 2::-1], indices[2::-1, 3]
    transform = SimpleITK.AffineTransform(matrix.ravel().tolist(), shift.tolist())
    size = [int(side) for side in shape[::-1]]
    method = SimpleITK.sitkNearestNeighbor if are_labels else SimpleITK.sitkLinear
    blank = 0.0 if are_labels else float(voxels.min())
    return SimpleITK.GetArrayFromImage(
        SimpleITK.Resample(image, size, transform, method, defaultPixelValue=blank)
    )


@contextmanager
def _naming(file: Path) -> Iterator[None]:
    try:
        yield
    except UnreadableImage as error:
        raise UnreadableImage(f"{file.name}: {error}") from error
