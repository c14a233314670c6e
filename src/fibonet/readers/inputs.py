"""The slices of whatever is given to classify or to explain."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fibonet.errors import FibonetError
from fibonet.readers.archives import is_archive, unpacked
from fibonet.readers.figshare import read_mat
from fibonet.readers.files import list_files, passed_over
from fibonet.readers.pictures import UnreadableImage
from fibonet.readers.probing import dicom_headers, dicom_series, notes_on_kinds
from fibonet.readers.slices import read_stack, slice_name
from fibonet.readers.volume_names import is_mask
from fibonet.readers.volumes import volume_suffix

log = logging.getLogger(__name__)


@dataclass
class Inputs:
    """`names` has each slice's name for the user, and `volumes` each volume's slices, by its name."""

    names: dict[Path, str] = field(default_factory=dict)
    volumes: dict[str, list[Path]] = field(default_factory=dict)
    failures: dict[Path, str] = field(default_factory=dict)


def find_inputs(paths: Sequence[Path], version: int) -> Inputs:
    files = {file: name for path in paths for file, name in _files_in(path).items()}
    named, found, others = set(paths), Inputs(), []
    headers = dicom_headers(list(files), version, named)
    for file, name in files.items():
        frames = headers[file].slices if file in headers else 1
        try:
            if volume_suffix(file.name) or frames > 1:
                count = frames if frames > 1 else len(read_stack(file, version))
                slices = {Path(slice_name(str(file), n)): slice_name(name, n) for n in range(count)}
                found.names |= slices
                found.volumes[name] = list(slices)
            elif file in named or (frames and (file.suffix.casefold() != ".mat" or read_mat(file))):
                found.names[file] = name
            elif not (file in headers and headers[file].kind):
                others.append(name)
        except UnreadableImage as error:
            found.failures[file] = str(error)
    for note in passed_over(others, "that are reports, localisers or screenshots") + notes_on_kinds(
        headers, files
    ):
        log.warning("%s", note)
    series = [own for own in dicom_series(headers) if len(own) > 1]
    sharing = Counter(own[0].parent for own in series)
    for own in series:
        first = Path(files[own[0]])
        found.volumes[
            f"{first.as_posix()}#series" if sharing[own[0].parent] > 1 else first.parent.as_posix()
        ] = own
    if not (found.names or found.failures) and paths:
        raise FibonetError(f"{paths[0]} has no pictures. Give scans, or folders that hold some.")
    return found


def _files_in(path: Path) -> dict[Path, str]:
    folder = unpacked(path) if is_archive(path) else path
    if not folder.is_dir():
        return {path: path.as_posix()}
    listing = list_files(folder)
    masks = {name for name in listing.images if volume_suffix(name) and is_mask(Path(name))}
    if not (names := [name for name in listing.images if name not in masks]):
        raise FibonetError(f"{path} has no images. Give image files, or folders that hold some.")
    for note in passed_over(listing.others + sorted(masks), f"in {path} that are not scans"):
        log.warning("%s", note)
    return {folder / name: (path / name).as_posix() for name in names}
