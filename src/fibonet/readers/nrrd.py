"""NRRD volumes, by SimpleITK. A `.nhdr` file is a header that names the file of its voxels."""

import re
from pathlib import Path

from fibonet.readers import itk
from fibonet.readers.base import UnreadableImage, Volume
from fibonet.readers.geometry import Space

_HEADER_BYTES = 2**16
# A list or a pattern of several files is left to ITK.
_DATA_FILE = re.compile(r"^data ?file: *(?!LIST\b)([^%\n]+)$", re.MULTILINE)


def read_volume(file: Path) -> Volume:
    for part in find_parts(file):
        if not part.exists():
            # Without its name, which is header text.
            raise UnreadableImage("the data file that it names is missing; put that beside it")
    return itk.read_volume(file, "NrrdImageIO", _has_layers(file))


def read_space(file: Path) -> Space:
    return itk.read_space(file, "NrrdImageIO", _has_layers(file))


def find_parts(file: Path) -> list[Path]:
    if file.suffix.casefold() != ".nhdr":
        return []
    with file.open(encoding="utf-8", errors="replace") as header:
        return [file.parent / name.strip() for name in _DATA_FILE.findall(header.read(_HEADER_BYTES))]


def _has_layers(file: Path) -> bool:
    """3D Slicer puts segments that overlap in layers of their own."""
    return file.stem.casefold().endswith(".seg")
