"""Analyze and NIfTI pairs, by nibabel: a `.hdr` file with the header, and an `.img` file with the voxels."""

import glob
import re
from itertools import chain
from pathlib import Path
from typing import Any

from fibonet.readers import nifti
from fibonet.readers.base import UnreadableImage, Volume
from fibonet.readers.geometry import Space

_HEADER, _IMAGE = (".hdr", ".hdr.gz"), (".img", ".img.gz")
SUFFIXES = (*_HEADER, *_IMAGE)
# NIfTI-2's, which is the longest.
_HEADER_BYTES = 540


def read_volume(file: Path) -> Volume:
    return nifti.volume_of(_opened(file))


def read_space(file: Path) -> Space:
    return nifti.space_of(_opened(file))


def find_parts(file: Path) -> list[Path]:
    """The header stands for the pair, and for the `.mat` file in which SPM keeps the orientation."""
    if not file.name.casefold().endswith(_HEADER):
        return []
    return [part for part in (_beside(file, _IMAGE), _matrix_of(file)) if part]


def _opened(file: Path) -> Any:
    import nibabel

    file.stat()
    header, image = _beside(file, _HEADER), _beside(file, _IMAGE)
    if not (header and image):
        raise UnreadableImage(f"half of a pair; put its {'.img' if header else '.hdr'} file beside it")
    with nibabel.openers.ImageOpener(str(header)) as opened:
        start = opened.read(_HEADER_BYTES)
    # Not `nibabel.load`, which needs both files to have one letter case and one compression.
    kinds: tuple[Any, ...] = (nibabel.Nifti1Pair, nibabel.Nifti2Pair, nibabel.Spm2AnalyzeImage)
    kind = next(kind for kind in kinds if kind.header_class.may_contain_header(start))
    names = {"header": str(header), "image": str(image), "mat": str(_matrix_of(file) or "")}
    return kind.from_file_map(kind.make_file_map(names), mmap=False)


def _matrix_of(file: Path) -> Path | None:
    usual = (file.with_name(_stem(file) + suffix) for suffix in (".mat", ".MAT"))
    return next(filter(Path.is_file, usual), None)


def _beside(file: Path, suffixes: tuple[str, ...]) -> Path | None:
    """The file of the same stem with one of these suffixes, in any letter case."""
    if file.name.casefold().endswith(suffixes):
        return file
    names = [_stem(file) + suffix for suffix in suffixes]
    usual = filter(Path.is_file, map(file.with_name, names))
    # Only then is the folder listed, which may be large.
    others = (path for name in names for path in file.parent.glob(glob.escape(name), case_sensitive=False))
    return next(chain(usual, others), None)


def _stem(file: Path) -> str:
    return re.sub(r"(?i)\.(hdr|img)(\.gz)?$", "", file.name)
