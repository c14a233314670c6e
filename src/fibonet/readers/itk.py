"""What the formats that SimpleITK reads have in common. `image_io` is ITK's name for a format's reader."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from fibonet.readers.base import Volume, require_volume_size
from fibonet.readers.geometry import Space, affine_of, three_axes
from fibonet.readers.orientation import from_lps


def read_volume(file: Path, image_io: str, has_layers: bool = False) -> Volume:
    """With `has_layers`, a voxel may have several values, and gets the highest."""
    import SimpleITK

    reader, space = _opened(file, image_io, has_layers)
    # ITK's arrays have the axes reversed, and a voxel's values last.
    layers = SimpleITK.GetArrayFromImage(reader.Execute()).reshape(*space.shape[::-1], -1)
    voxels = layers.max(axis=-1) if has_layers else layers[..., 0]
    return Volume(voxels.T, space.affine[:3, :3])


def read_space(file: Path, image_io: str, has_layers: bool = False) -> Space:
    return _opened(file, image_io, has_layers)[1]


def _opened(file: Path, image_io: str, has_layers: bool) -> tuple[Any, Space]:
    import SimpleITK

    reader = SimpleITK.ImageFileReader()
    reader.SetFileName(str(file))
    reader.SetImageIO(image_io)
    reader.ReadImageInformation()
    size, values = reader.GetSize(), reader.GetNumberOfComponents()
    shape, axes = three_axes(size), len(size)
    require_volume_size(
        (math.prod(shape) * values, 1, 1, *size[3:]) if has_layers else (*shape, *size[3:], values)
    )
    # A 2D file is one axial slice.
    steps, origin = np.eye(3), np.zeros((3, 1))
    steps[:axes, :axes] = np.reshape(reader.GetDirection(), (axes, axes)) * reader.GetSpacing()
    origin[:axes, 0] = reader.GetOrigin()
    return reader, Space(shape, affine_of(from_lps(steps), from_lps(origin)[:, 0]))
