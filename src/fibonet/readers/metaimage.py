"""MetaImage volumes, by SimpleITK."""

from pathlib import Path

import numpy as np

from fibonet.readers.base import Volume, require_volume_size
from fibonet.readers.orientation import from_lps


def read_volume(file: Path) -> Volume:
    import SimpleITK

    reader = SimpleITK.ImageFileReader()
    reader.SetFileName(str(file))
    reader.SetImageIO("MetaImageIO")
    reader.ReadImageInformation()
    require_volume_size((*reader.GetSize(), reader.GetNumberOfComponents()))
    steps = from_lps(np.reshape(reader.GetDirection(), (3, 3)) * reader.GetSpacing())
    # ITK's arrays have the axes reversed.
    return Volume(SimpleITK.GetArrayFromImage(reader.Execute()).T, steps)
