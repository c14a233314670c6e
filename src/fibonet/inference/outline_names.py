"""Names for the outlines of some inputs: all different, and all below one folder."""

import os
import re
from collections import Counter
from collections.abc import Mapping
from itertools import chain, count
from pathlib import Path, PurePosixPath

from fibonet.data.manifests.manifest import folded
from fibonet.readers.formats import format_named, volume_suffix

# File systems allow 255 bytes, and a name gets a number and a suffix.
_LONGEST_STEM = 230


class OutlineNames:
    """They repeat the inputs' folders, from the one that all inputs share.

    `shown` has each file's name for the user, which for a member of an archive is not its place on disk.
    """

    def __init__(self, shown: Mapping[Path, str]) -> None:
        paths = {file: _below_the_root(name) for file, name in shown.items()}
        folders = {path.parent for path in paths.values()}
        shared = Path(os.path.commonpath(folders)).as_posix() if folders else ""
        self._paths = {file: path.relative_to(shared) for file, path in paths.items()}
        self._stems = Counter(_key(path.parent / _stem(path.name)) for path in self._paths.values())
        self._taken = {_key(folder) for path in self._paths.values() for folder in path.parents}

    def claim(self, file: Path, ending: str) -> str:
        """`a.png` for `a.jpg`. Where `a.tif` is an input too, both keep their suffix, as in `a.jpg.png`."""
        path = self._paths[file]
        is_unique = self._stems[_key(path.parent / _stem(path.name))] == 1
        return self.claim_beside(file, _stem(path.name) if is_unique else path.name, ending)

    def claim_beside(self, file: Path, stem: str, ending: str) -> str:
        while len(os.fsencode(stem)) > _LONGEST_STEM:
            stem = stem[:-1]
        numbers = chain([""], (f"-{number}" for number in count(2)))
        candidates = (self._paths[file].parent / f"{stem}{number}{ending}" for number in numbers)
        path = next(path for path in candidates if _key(path) not in self._taken)
        self._taken.add(_key(path))
        return path.as_posix()


def _below_the_root(name: str) -> PurePosixPath:
    """Without `..`, the root and the drive. Links keep the names that the user gave."""
    return PurePosixPath(*Path(os.path.normpath(Path(name).absolute())).parts[1:])


def _stem(name: str) -> str:
    """Only a format's suffix is cut, as a DICOM file may be named like `1.2.840.17`."""
    if suffix := volume_suffix(name):
        return name[: -len(suffix)] or name
    return re.sub(r"(?<=.)\.\w+$", "", name) if format_named(name) else name


def _key(path: PurePosixPath) -> str:
    """Equal for names that Windows or macOS takes for one."""
    return folded(path.as_posix())
