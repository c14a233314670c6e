"""NIfTI volumes, by nibabel."""

import gzip
import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fibonet.readers.base import Volume, require_volume_size
from fibonet.readers.geometry import Space, three_axes

# By the low bits of `xyzt_units`: metres and microns. Many files state no unit, and mean mm.
_UNITS_IN_MM = {1: 1000.0, 3: 0.001}
_SPACE_BITS = 0b111
_GEOMETRY = (
    *("pixdim", "xyzt_units", "qform_code", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)


def read_volume(file: Path) -> Volume:
    return volume_of(_opened(file))


def read_channels(file: Path) -> list[Volume]:
    image = _opened(file)
    _require_size(image, has_channels=True)
    voxels = np.asarray(image.dataobj).reshape(*three_axes(image.shape), -1)
    return [Volume(channel, image.affine[:3, :3]) for channel in np.moveaxis(voxels, -1, 0)]


def read_space(file: Path) -> Space:
    return space_of(_opened(file))


def volume_of(image: Any) -> Volume:
    """Of any of nibabel's images."""
    _require_size(image)
    return Volume(np.asarray(image.dataobj).reshape(three_axes(image.shape)), image.affine[:3, :3])


def space_of(image: Any) -> Space:
    _require_size(image, has_channels=True)
    channels = math.prod(image.shape[3:])
    shape = image.shape[:3] if channels > 1 else image.shape
    if "sform_code" not in image.header:
        # Analyze's geometry counts only from SPM's `.mat` file.
        matrix = image.file_map.get("mat")
        return Space(shape, image.affine, is_placed=bool(matrix and matrix.filename), channels=channels)
    # A new header, as the file's own has free text and extensions, which may name the patient.
    header = type(image.header)()
    header.set_data_shape(shape)
    for name in _GEOMETRY:
        header[name] = image.header[name]
    unit = _UNITS_IN_MM.get(int(header["xyzt_units"]) & _SPACE_BITS, 1.0)
    is_placed = bool(header["sform_code"] or header["qform_code"])
    return Space(shape, image.affine, unit, header, is_placed, channels)


def encode_mask(mask: NDArray[np.bool_], space: Space) -> bytes:
    """The content of a `.nii.gz` file of 0 and 1."""
    import nibabel

    voxels = mask.reshape(space.shape).view(np.uint8)
    if space.header is None:
        image: Any = nibabel.Nifti1Image(voxels, space.affine)
        image.set_sform(space.affine, "scanner")
        image.set_qform(space.affine, "scanner")
        image.header.set_xyzt_units("mm" if space.unit else "unknown")
    else:
        is_wide = isinstance(space.header, nibabel.Nifti2Header)
        image = (nibabel.Nifti2Image if is_wide else nibabel.Nifti1Image)(voxels, None, space.header)
        image.set_data_dtype(np.uint8)
    return gzip.compress(image.to_bytes(), compresslevel=1)


def _opened(file: Path) -> Any:
    import nibabel

    return nibabel.load(file, mmap=False)


def _require_size(image: Any, has_channels: bool = False) -> None:
    shape = (math.prod(image.shape), 1, 1) if has_channels else (*image.shape, 1)[: max(3, image.ndim)]
    # Colours are the fields of a structured type.
    values_a_voxel = len(image.get_data_dtype().names or ()) or 1
    require_volume_size((*shape, values_a_voxel))
