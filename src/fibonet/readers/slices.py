"""Any slice as the bytes of an image file.

`scan.nii.gz#042` is a slice of a volume or of a multi-frame file, and `1.mat#mask` a figshare slice's mask.
A medical file gives its pixels alone, so its header reaches neither the cache nor a fingerprint.
"""

import os
import re
import threading
from functools import lru_cache
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from fibonet.readers import dicom
from fibonet.readers.dicom import VERSION
from fibonet.readers.figshare import read_mat
from fibonet.readers.pictures import UnreadableImage, as_float_image, has_image_content, read_bytes
from fibonet.readers.volumes import read_volume, volume_suffix

MASK = "#mask"
_PART = re.compile(r"(.+)#(\d+|mask)", re.DOTALL)
# A scan and its mask, for the threads that are finishing one volume and those that have begun the next.
_STACKS_KEPT = 4
_LOADING = threading.Lock()

# Not one array, as the stacks of an enhanced DICOM file may be turned to different shapes.
Stack = list[NDArray[Any]]


def slice_name(path: str, index: int) -> str:
    """Slices count from 1."""
    return f"{path}#{index + 1:03}"


def file_and_part(path: str) -> tuple[str, str]:
    """The part is a slice's number, `mask`, or '' for a whole file, whose name may end like a part."""
    match = _PART.fullmatch(path)
    return (match[1], match[2]) if match and not os.access(path, os.F_OK) else (path, "")


def read_slice(path: Path, version: int = VERSION) -> bytes:
    """For a stored run, `version` must be that of its preprocessing."""
    name, part = file_and_part(str(path))
    file = Path(name) if part else path
    if file.suffix.casefold() == ".mat":
        if (found := read_mat(file)) is None:
            raise UnreadableImage("not a slice of the figshare set")
        return as_float_image(found.mask if part == "mask" else found.image)
    if part.isdigit():
        stack = read_stack(file, version)
        if not 1 <= int(part) <= len(stack):
            raise UnreadableImage(f"the volume has slices 1 to {len(stack)}")
        return as_float_image(stack[int(part) - 1])
    if volume_suffix(file.name):
        raise UnreadableImage("a volume; name one of its slices, as in scan.nii.gz#080")
    content = read_bytes(file)
    if not dicom.is_dicom(file.name, content) or has_image_content(file):
        return content
    if len(frames := dicom.read_slices(file, version)) > 1:
        raise UnreadableImage("holds several frames; name one, as in scan.dcm#012")
    return as_float_image(frames[0])


def read_stack(file: Path, version: int) -> Stack:
    """The slices of a volume or of a multi-frame DICOM file. The last few are kept in memory."""
    try:
        status = file.stat()
    except OSError as error:
        raise UnreadableImage(error.strerror or str(error)) from error
    with _LOADING:
        return _stack(file, version, status.st_mtime_ns, status.st_size)


@lru_cache(_STACKS_KEPT)
def _stack(file: Path, version: int, *_: int) -> Stack:
    return list(read_volume(file)) if volume_suffix(file.name) else dicom.read_slices(file, version)
