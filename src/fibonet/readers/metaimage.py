"""MetaImage volumes, by SimpleITK."""

from pathlib import Path
from typing import Any

import numpy as np

from fibonet.readers.base import Volume, require_volume_size
from fibonet.readers.geometry import Space, affine_of
from fibonet.readers.orientation import from_lps


def read_volume(file: Path) -> Volume:
    import SimpleITK

    reader, space = _opened(file)
    # ITK's arrays have the axes reversed.
    return Volume(SimpleITK.GetArrayFromImage(reader.Execute()).T, space.affine[:3, :3])


def read_space(file: Path) -> Space:
    return _opened(file)[1]


def _opened(file: Path) -> tuple[Any, Space]:
    import SimpleITK

    reader = SimpleITK.ImageFileReader()
    reader.SetFileName(str(file))
    reader.SetImageIO("MetaImageIO")
    reader.ReadImageInformation()
    require_volume_size((*reader.GetSize(), reader.GetNumberOfComponents()))
    steps = from_lps(np.reshape(reader.GetDirection(), (3, 3)) * reader.GetSpacing())
    origin = from_lps(np.reshape(reader.GetOrigin(), (3, 1)))[:, 0]
    return reader, Space(reader.GetSize(), affine_of(steps, origin))
