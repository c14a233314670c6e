"""The table of file formats. No other module knows a suffix, or which module reads a file."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fibonet.readers import analyze, arrays, dicom, figshare, metaimage, nifti, nrrd, pictures
from fibonet.readers.base import (
    VERSION,
    Contents,
    Header,
    LabelledSlice,
    NoScan,
    Stack,
    UnreadableImage,
    Volume,
)
from fibonet.readers.geometry import Block, Space, affine_of
from fibonet.readers.orientation import turn_of_volume, turned
from fibonet.readers.quiet import quietly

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
        since: The first version of the preprocessing that finds such files in a folder.
        find_parts: The other files that a file stands for, such as a header's voxels.
        read_volume: For 3D files, whose names say the subject and whether they are masks.
        read_space: May go with `read_volume`, to give the grid and its origin from the header alone.
        read_channels: May go with `read_space`, for the volumes of a 4D file.
        read_contents: Goes with `read_volume`, where a file may as well be one slice, or no scan.
        read_mask: Goes with `read_contents`, for a file that holds its own mask.
        read_labelled: For files of one slice that need no class folder. It gives None if there is no slice.
        read_frames: For files of one slice or several, by a version of the preprocessing.
        read_headers: Goes with `read_frames`. It sees all the files at once, as a series spans many.
        read_blocks: Goes with `read_frames`. It says which stored pixels each slice comes from.
    """

    name: str
    suffixes: tuple[str, ...]
    has_signature: Callable[[bytes], bool] | None = None
    is_often_misnamed: bool = False
    since: int = 1
    find_parts: Callable[[Path], list[Path]] | None = None
    read_volume: Callable[[Path], Volume] | None = None
    read_space: Callable[[Path], Space] | None = None
    read_channels: Callable[[Path], list[Volume]] | None = None
    read_contents: Callable[[Path], Contents] | None = None
    read_mask: Callable[[Path], Volume] | None = None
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
    Format(
        "NIfTI",
        (".nii", ".nii.gz"),
        read_volume=nifti.read_volume,
        read_space=nifti.read_space,
        read_channels=nifti.read_channels,
    ),
    Format("MetaImage", (".mha", ".mhd"), read_volume=metaimage.read_volume, read_space=metaimage.read_space),
    Format(
        "NRRD",
        (".nrrd", ".nhdr"),
        since=2,
        find_parts=nrrd.find_parts,
        read_volume=nrrd.read_volume,
        read_space=nrrd.read_space,
    ),
    # Some scanners name their DICOM files `.img`.
    Format(
        "Analyze",
        analyze.SUFFIXES,
        is_often_misnamed=True,
        since=2,
        find_parts=analyze.find_parts,
        read_volume=analyze.read_volume,
        read_space=analyze.read_space,
    ),
    Format(
        "NumPy",
        (".npy", ".npz"),
        since=2,
        read_volume=arrays.read_volume,
        read_space=arrays.read_space,
        read_contents=arrays.read_contents,
        read_mask=arrays.read_mask,
    ),
    Format("figshare", (".mat",), read_labelled=figshare.read_labelled),
)


def format_named(name: str, version: int = VERSION) -> Format | None:
    name = name.casefold()
    for row in FORMATS:
        if name.endswith(row.suffixes) and row.since <= version:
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


def volume_suffix(name: str, version: int = VERSION) -> str:
    """In lower case; '' for a name that is not a volume's."""
    named = format_named(name, version)
    if not (named and named.read_volume):
        return ""
    return max((suffix for suffix in named.suffixes if name.casefold().endswith(suffix)), key=len)


def may_be_slice(name: str) -> bool:
    """False if the name alone shows a volume."""
    named = format_named(name)
    return not (named and named.read_volume) or bool(named.read_contents or named.is_often_misnamed)


def contents_of(file: Path) -> Contents | None:
    """None where the format says it all, and for what reading will report."""
    with suppress(UnreadableImage):
        return _contents(file)
    return None


def is_no_scan(file: Path) -> bool:
    try:
        _contents(file)
    except UnreadableImage as error:
        return isinstance(error, NoScan)
    return False


def parts_of(files: Iterable[Path], version: int = VERSION) -> set[Path]:
    """The files that one of these stands for, so that each pair counts once."""
    parts = set()
    for file in files:
        if (named := format_named(file.name, version)) and named.find_parts:
            with suppress(OSError):  # Reading reports it.
                parts.update(set(named.find_parts(file)) - {file})
    return parts


def read_volume(file: Path, axial: bool = False, mask: bool = False) -> NDArray[Any]:
    """Turned by its header, to the axes (slice, row, column). With `mask`, the one that the file holds."""
    found = format_of(file)
    if not (read := found.read_mask if mask else found.read_volume):
        raise _not_a_volume(file)
    with _as_a_volume(file):
        return _as_slices(read(file), axial)


def read_channels(file: Path) -> list[NDArray[Any]]:
    """The volumes of a 4D file, each as `read_volume` would give it."""
    if not (read := format_of(file).read_channels):
        return [read_volume(file)]
    with _as_a_volume(file):
        return [_as_slices(volume) for volume in read(file)]


def read_space(file: Path) -> Space:
    found = format_of(file)
    if not found.read_volume:
        raise _not_a_volume(file)
    with _as_a_volume(file):
        if found.read_space:
            return found.read_space(file)
        voxels, steps = found.read_volume(file)
        return Space(voxels.shape, affine_of(steps), is_placed=False)


def read_blocks(file: Path, version: int) -> list[Block]:
    """Where a file's slices come from, in their order. A format without geometry has none."""
    found = format_of(file)
    if not found.read_volume:
        return found.read_blocks(file, version) if found.read_blocks else []
    if (contents := contents_of(file)) and contents.is_slice:
        return []
    with _as_a_volume(file):
        return [Block.of_volume(read_space(file))]


def describe_unknown() -> str:
    """The reason for a file whose content is of no format."""
    names = [row.name for row in FORMATS if row is PICTURES or row.has_signature]
    return f"not a {_either(names)} image of up to 32 bits"


def _as_slices(volume: Volume, axial: bool = False) -> NDArray[Any]:
    # Some pipelines write NaN outside the brain.
    voxels = np.nan_to_num(volume.voxels, copy=False, posinf=0, neginf=0)
    return turned(voxels, turn_of_volume(volume.steps, axial))


def _contents(file: Path) -> Contents | None:
    if not ((named := format_named(file.name)) and named.read_contents):
        return None
    with _as_a_volume(file):
        return named.read_contents(file)


@contextmanager
def _as_a_volume(file: Path) -> Iterator[None]:
    try:
        with quietly():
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
