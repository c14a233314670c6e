"""Finding the image files below a folder."""

import errno
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from fibonet.errors import FibonetError, some
from fibonet.readers import dicom
from fibonet.readers.pictures import has_image_content

# A file named like a scan is taken even when its content is not one, so that it is reported, not dropped.
_SCAN_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif"),
    *(".heic", ".avif", ".jp2", ".pgm", ".dcm", ".dicom", ".ima", ".nii", ".nii.gz", ".mha", ".mhd", ".mat"),
)
_STRAY_NAMES = {
    "__macosx",
    "__pycache__",
    "dicomdir",
    "thumbs.db",
    "desktop.ini",
    "@eadir",
    "$recycle.bin",
    "icon\r",
}


@dataclass
class Listing:
    """Paths below a folder, with forward slashes."""

    images: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)


def list_files(folder: Path) -> Listing:
    """Everything below `folder` but hidden and system files. Links are followed, though not in circles."""
    listing = Listing()
    # A stack of its own, as a tree may be deeper than Python's limit of recursion.
    stack = [(_entries(folder, folder), "", folder.resolve())]
    while stack:
        entries, prefix, real = stack[-1]
        if (entry := next(entries, None)) is None:
            stack.pop()
        elif entry.is_dir():
            is_link = entry.is_symlink() or entry.is_junction()
            target = Path(entry).resolve() if is_link else real / entry.name
            if all(target != ancestor for _, _, ancestor in stack):
                stack.append((_entries(Path(entry), folder), f"{prefix}{entry.name}/", target))
        elif entry.name.casefold().endswith(_SCAN_SUFFIXES) or (
            entry.is_file() and _has_scan_content(Path(entry))
        ):
            listing.images.append(prefix + entry.name)
        else:
            listing.others.append(prefix + entry.name)
    return listing


def _entries(folder: Path, root: Path) -> Iterator[os.DirEntry[str]]:
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        if error.errno != errno.ENAMETOOLONG:
            raise
        raise FibonetError(
            f"{root} has folders nested too deeply for this system's paths. Move the scans further up."
        ) from error
    return (entry for entry in entries if entry.name[0] != "." and entry.name.casefold() not in _STRAY_NAMES)


def _has_scan_content(file: Path) -> bool:
    if has_image_content(file):
        return True
    with file.open("rb") as opened:
        return dicom.is_dicom(file.name, opened.read(dicom.MAGIC_END))


def passed_over(paths: list[str], reason: str) -> list[str]:
    """A note about files that were not used, or no note when there are none."""
    return [f"Passed over {len(paths)} file(s) {reason}: {some(paths, 3)}."] if paths else []
