"""The table of file formats. No other module knows a suffix, or which module reads a file."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fibonet.readers import dicom, figshare, metaimage, nifti, pictures
from fibonet.readers.base import Header, LabelledSlice, Stack, UnreadableImage, Volume
from fibonet.readers.geometry import Block, Space, affine_of
from fibonet.readers.orientation import turn_of_volume, turned

_SIGNATURE_BYTES = 512


@dataclass(frozen=True)
class Format:
    """A row of the table. Each but the pictures' has one of `read_volume`, `read_labelled` and `read_frames`.

    Attributes:
        name: For messages.
        suffixes: In lower case. A file so named is taken even when its content is no scan, so that it is
            reported, not dropped.
        has_signature: Whether a file's first bytes are this format's, whatever its name.
        is_often_misnamed: Its suffixes give way to a file's content.
        read_volume: For 3D files, whose names say the subject and whether they are masks.
        read_space: May go with `read_volume`, to give the grid and its origin from the header alone.
        read_labelled: For files of one slice that need no class folder. It gives None if there is no slice.
        read_frames: For files of one slice or several, by a version of the preprocessing.
        read_headers: Goes with `read_frames`. It sees all the files at once, as a series spans many.
        read_blocks: Goes with `read_frames`. It says which stored pixels each slice comes from.
    """

    name: str
    suffixes: tuple[str, ...]
    has_signature: Callable[[bytes], bool] | None = None
    is_often_misnamed: bool = False
    read_volume: Callable[[Path], Volume] | None = None
    read_space: Callable[[Path], Space] | None = None
    read_labelled: Callable[[Path], LabelledSlice | None] | None = None
    read_frames: Callable[[Path, int], Stack] | None = None
    read_headers: Callable[[Sequence[Path], int], dict[Path, Header]] | None = None
    read_blocks: Callable[[Path, int], list[Block]] | None = None


# A picture needs no reading: every other slice is made into one.
PICTURES = Format(", ".join(pictures.NAMES), pictures.SUFFIXES, is_often_misnamed=True)
FORMATS = (
    PICTURES,
    Format(
        "DICOM",
        (".dcm", ".dicom", ".ima"),
        has_signature=dicom.has_signature,
        is_often_misnamed=True,
        read_frames=dicom.read_frames,
        read_headers=dicom.read_headers,
        read_blocks=dicom.read_blocks,
    ),
    Format("NIfTI", (".nii", ".nii.gz"), read_volume=nifti.read_volume, read_space=nifti.read_space),
    Format("MetaImage", (".mha", ".mhd"), read_volume=metaimage.read_volume, read_space=metaimage.read_space),
    Format("figshare", (".mat",), read_labelled=figshare.read_labelled),
)


def format_named(name: str) -> Format | None:
    name = name.casefold()
    for row in FORMATS:
        if name.endswith(row.suffixes):
            return row
    return None


def format_of(file: Path, content: bytes | None = None) -> Format:
    """What is missing or unknown counts as a picture, for decoding to report. `content` saves a read."""
    named = format_named(file.name)
    if named and not named.is_often_misnamed:
        return named
    try:
        found = _format_signed(_start_of(file) if content is None else content) or named or PICTURES
    except OSError:
        return PICTURES
    # Pillow is asked last, as it is slow. A TIFF may carry DICOM's signature too.
    return PICTURES if found is PICTURES or pictures.has_image_content(file) else found


def has_scan_content(file: Path) -> bool:
    return pictures.has_image_content(file) or _format_signed(_start_of(file)) is not None


def holds_its_label(name: str) -> bool:
    named = format_named(name)
    return bool(named and named.read_labelled)


def volume_suffix(name: str) -> str:
    """In lower case; '' for a name that is not a volume's."""
    named = format_named(name)
    if not (named and named.read_volume):
        return ""
    return max((suffix for suffix in named.suffixes if name.casefold().endswith(suffix)), key=len)


def read_volume(file: Path, axial: bool = False) -> NDArray[Any]:
    """Turned by its header, to the axes (slice, row, column)."""
    if not (read := format_of(file).read_volume):
        raise _not_a_volume(file)
    with _as_a_volume(file):
        voxels, steps = read(file)
        turn = turn_of_volume(steps, axial)
    # Some pipelines write NaN outside the brain.
    return turned(np.nan_to_num(voxels, copy=False, posinf=0, neginf=0), turn)


def read_blocks(file: Path, version: int) -> list[Block]:
    """Where a file's slices come from, in their order. A format without geometry has none."""
    found = format_of(file)
    if not found.read_volume:
        return found.read_blocks(file, version) if found.read_blocks else []
    with _as_a_volume(file):
        if found.read_space:
            return [Block.of_volume(found.read_space(file))]
        voxels, steps = found.read_volume(file)
        return [Block.of_volume(Space(voxels.shape, affine_of(steps)))]


def describe_unknown() -> str:
    """The reason for a file whose content is of no format."""
    names = [row.name for row in FORMATS if row is PICTURES or row.has_signature]
    return f"not a {_either(names)} image of up to 32 bits"


@contextmanager
def _as_a_volume(file: Path) -> Iterator[None]:
    try:
        yield
    except UnreadableImage:
        raise
    except Exception as error:  # The libraries raise many types, whose messages may quote the header.
        raise _not_a_volume(file) from error


def _not_a_volume(file: Path) -> UnreadableImage:
    if not file.exists():
        return UnreadableImage("No such file or directory")
    names = [row.name for row in FORMATS if row.read_volume]
    return UnreadableImage(f"damaged, or not a {_either(names)} volume")


def _either(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} or {names[-1]}"


def _start_of(file: Path) -> bytes:
    with file.open("rb") as opened:
        return opened.read(_SIGNATURE_BYTES)


def _format_signed(start: bytes) -> Format | None:
    for row in FORMATS:
        if row.has_signature and row.has_signature(start):
            return row
    return None
