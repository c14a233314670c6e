"""NIfTI and MetaImage volumes, turned by their headers. Axes are (slice, row, column)."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fibonet.readers.orientation import from_lps, turn_of_volume, turned
from fibonet.readers.pictures import UnreadableImage

MAX_VOXELS = 2**28
_SUFFIXES = (".nii.gz", ".nii", ".mha", ".mhd")


class NotOneVolume(UnreadableImage):
    """A time series, or a volume of colours or vectors."""


def volume_suffix(name: str) -> str:
    """In lower case; '' for a name that is not a volume's."""
    return next((suffix for suffix in _SUFFIXES if name.casefold().endswith(suffix)), "")


def read_volume(file: Path, axial: bool = False) -> NDArray[Any]:
    try:
        voxels, steps = (_read_nifti if "nii" in volume_suffix(file.name) else _read_metaimage)(file)
        turn = turn_of_volume(steps, axial)
    except UnreadableImage:
        raise
    except Exception as error:  # The two libraries raise many types, whose messages may quote the header.
        reason = (
            "damaged, or not a NIfTI or MetaImage volume" if file.exists() else "No such file or directory"
        )
        raise UnreadableImage(reason) from error
    # Some pipelines write NaN outside the brain.
    return turned(np.nan_to_num(voxels, copy=False, posinf=0, neginf=0), turn)


def require_volume_size(shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MAX_VOXELS:
        raise UnreadableImage(f"more than the limit of {MAX_VOXELS:,} voxels")
    if math.prod(shape[3:]) > 1:
        raise NotOneVolume("not a single 3D volume; save each with one value a voxel")


def _read_nifti(file: Path) -> tuple[NDArray[Any], NDArray[Any]]:
    import nibabel

    image: Any = nibabel.load(file, mmap=False)
    require_volume_size((*(*image.shape, 1)[: max(3, image.ndim)], len(image.get_data_dtype().names or "1")))
    return np.asarray(image.dataobj).reshape((*image.shape, 1)[:3]), image.affine[:3, :3]


def _read_metaimage(file: Path) -> tuple[NDArray[Any], NDArray[Any]]:
    import SimpleITK

    reader = SimpleITK.ImageFileReader()
    reader.SetFileName(str(file))
    reader.SetImageIO("MetaImageIO")
    reader.ReadImageInformation()
    require_volume_size((*reader.GetSize(), reader.GetNumberOfComponents()))
    steps = from_lps(np.reshape(reader.GetDirection(), (3, 3)) * reader.GetSpacing())
    # ITK's arrays have the axes reversed.
    return SimpleITK.GetArrayFromImage(reader.Execute()).T, steps
