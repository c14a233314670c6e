"""NIfTI volumes, by nibabel."""

from pathlib import Path
from typing import Any

import numpy as np

from fibonet.readers.base import Volume, require_volume_size


def read_volume(file: Path) -> Volume:
    import nibabel

    image: Any = nibabel.load(file, mmap=False)
    shape = (*image.shape, 1)[: max(3, image.ndim)]
    # Colours are the fields of a structured type.
    values_a_voxel = len(image.get_data_dtype().names or ()) or 1
    require_volume_size((*shape, values_a_voxel))
    return Volume(np.asarray(image.dataobj).reshape(shape[:3]), image.affine[:3, :3])
