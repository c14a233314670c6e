"""NumPy's `.npy` and `.npz` files: one slice or one volume, perhaps with its mask. Nothing is unpickled."""

import re
import zipfile
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from fibonet.readers.array_shapes import DATA_SET, bare_shape, is_picture, require_one_scan, slice_axis
from fibonet.readers.base import Contents, NoScan, UnreadableImage, Volume
from fibonet.readers.geometry import Space, affine_of

_IMAGE_KEY = re.compile(r"(image|img|scan|volume|vol|slice|mri|data|x)s?", re.IGNORECASE)
_MASK_KEY = re.compile(r"(tumou?r_?)?(mask|seg|segmentation|label|gt|y)s?", re.IGNORECASE)
# As in `X_train.npy` beside `y_train.npy`.
_LABELS_OF = {"X": "y", "x": "y", "images": "labels", "data": "labels"}
# Pillow's, so that a colour slice becomes the grey that it would from a picture.
_LUMA = (0.299, 0.587, 0.114)
# Slices become 32-bit floats, and their stretch divides by their range.
_LARGEST = 1e30
# By the slices' axis: (slice, row, column) as SimpleITK gives a volume, or the reverse as nibabel does.
_STEPS = {0: np.fliplr(np.diag([-1.0, -1, 1])), 2: np.diag([-1.0, -1, 1])}

Shapes = dict[str, tuple[int, ...]]


class _Scan(NamedTuple):
    """The keys of its arrays, and the image's bare shape. `axis` is that of a volume's slices."""

    image: str
    mask: str | None
    shape: tuple[int, ...]
    axis: int | None


def read_contents(file: Path) -> Contents:
    scan = _scan_in(file)
    return Contents(is_slice=scan.axis is None, has_mask=scan.mask is not None)


def read_volume(file: Path) -> Volume:
    scan = _scan_in(file)
    volume = _loaded(file, scan.image, scan.axis)
    require_one_scan(volume.voxels.T if scan.axis else volume.voxels)
    return volume


def read_mask(file: Path) -> Volume:
    scan = _scan_in(file)
    if scan.mask is None:
        raise UnreadableImage("holds no mask")
    return _loaded(file, scan.mask, scan.axis)


def read_space(file: Path) -> Space:
    scan = _scan_in(file)
    return Space(scan.shape, affine_of(_STEPS[scan.axis or 0]), unit=None, is_placed=False)


def _loaded(file: Path, key: str, axis: int | None) -> Volume:
    with file.open("rb") as opened:
        loaded = np.load(opened, allow_pickle=False)
        array = loaded if isinstance(loaded, np.ndarray) else loaded[key]
    array = array.reshape(bare_shape(array.shape))
    if array.dtype.kind == "f":
        np.nan_to_num(array, copy=False, posinf=0, neginf=0)
        peak = max(float(array.max()), -float(array.min()))
        if peak and not 1 / _LARGEST < peak < _LARGEST:
            array = array / peak
    if axis is None:
        array = (array @ _LUMA if array.ndim == 3 else array)[None]
    return Volume(array, _STEPS[axis or 0])


def _scan_in(file: Path) -> _Scan:
    """From the headers alone."""
    shapes = _shapes_in(file)
    image = _image_key(shapes)
    shape = shapes[image]
    axis = slice_axis(shape)
    if axis is not None and any(_are_labels(other, shape[axis]) for other in _labels_for(file, shapes)):
        raise UnreadableImage(DATA_SET.format("list of labels"))
    grid = shape[:2] if axis is None else shape
    masks = [key for key in shapes if key != image and _MASK_KEY.fullmatch(key) and is_picture(shapes[key])]
    # A mask that is stored like its image must be read like it.
    mask = next((key for key in masks if shapes[key] in (shape, grid)), None)
    if masks and mask is None:
        raise UnreadableImage(f"its array {masks[0]!r} has another shape than its scan; save both alike")
    return _Scan(image, mask, shape, axis)


def _image_key(shapes: Shapes) -> str:
    if not shapes:
        raise NoScan("holds no array of real numbers; give a slice or a volume")
    pictures = [key for key, shape in shapes.items() if is_picture(shape)] or list(shapes)[:1]
    unmasked = [key for key in pictures if not _MASK_KEY.fullmatch(key)] or pictures
    keys = list(filter(_IMAGE_KEY.fullmatch, unmasked)) or unmasked
    if len(keys) > 1:
        raise UnreadableImage(
            f"any of its {len(keys)} arrays could be the scan; save it under the key 'image', "
            "and its mask under 'mask'"
        )
    return keys[0]


def _labels_for(file: Path, shapes: Shapes) -> list[tuple[int, ...]]:
    """The shapes of the arrays that are named as labels, in the file or beside it."""
    found = [shape for key, shape in shapes.items() if _MASK_KEY.match(key)]
    name = re.sub(r"[A-Za-z]+", lambda word: _LABELS_OF.get(word[0], word[0]), file.name)
    if name != file.name and file.with_name(name).is_file():
        found += _shapes_in(file.with_name(name)).values()
    return found


def _are_labels(shape: tuple[int, ...], count: int) -> bool:
    return shape[:1] == (count,) and len(shape) <= 2 and not is_picture(shape)


def _shapes_in(file: Path) -> Shapes:
    """The bare shapes of the arrays of real numbers, by key. That of a `.npy` file has the key ''."""
    with file.open("rb") as opened:
        if file.suffix.casefold() == ".npy":
            headers = {"": _header(opened)}
        else:
            with zipfile.ZipFile(opened) as archive:
                names = [name for name in archive.namelist() if name.endswith(".npy")]
                headers = {name.removesuffix(".npy"): _header(archive.open(name)) for name in names}
    shapes = {key: bare_shape(shape) for key, (shape, dtype) in headers.items() if dtype.kind in "biuf"}
    if any(dtype.hasobject for _, dtype in headers.values()) and not any(map(is_picture, shapes.values())):
        raise UnreadableImage("holds pickled objects, which could run code; save a plain array of numbers")
    return shapes


def _header(opened: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    formats = np.lib.format
    with opened:
        # Version 3 differs from 2 only in how the names of fields are encoded.
        is_first = formats.read_magic(opened) == (1, 0)
        shape, _, dtype = (formats.read_array_header_1_0 if is_first else formats.read_array_header_2_0)(
            opened
        )
    return shape, dtype
