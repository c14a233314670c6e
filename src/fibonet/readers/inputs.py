"""The slices of whatever is given to classify or to explain."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fibonet.errors import FibonetError
from fibonet.readers.archives import is_archive, unpacked
from fibonet.readers.base import UnreadableImage
from fibonet.readers.files import Survey, list_files, passed_over, survey_files
from fibonet.readers.formats import parts_of, volume_suffix
from fibonet.readers.reading import read_stack, slice_name
from fibonet.readers.volume_names import is_mask

log = logging.getLogger(__name__)

MaskRule = Callable[[Sequence[str], int], set[str]]


@dataclass
class Inputs:
    """`names` has each slice's name for the user, and `volumes` each volume's slices, by its name."""

    names: dict[Path, str] = field(default_factory=dict)
    volumes: dict[str, list[Path]] = field(default_factory=dict)
    failures: dict[Path, str] = field(default_factory=dict)


def require_present(paths: Sequence[Path]) -> None:
    if absent := [path for path in paths if not (path.exists() or "#" in path.name)]:
        raise FibonetError(f"{absent[0]} does not exist. Give files or folders.")


def find_inputs(paths: Sequence[Path], version: int, masks_among: MaskRule | None = None) -> Inputs:
    """The masks in a folder are left out: volumes by their names, and 2D files by `masks_among`."""
    files = {file: name for path in paths for file, name in _files_in(path, version, masks_among).items()}
    parts = parts_of(paths)
    files = {file: name for file, name in files.items() if file not in parts}
    named, found, others = set(paths), Inputs(), []
    survey = survey_files(files, version, named)
    for file, name in files.items():
        try:
            if survey.is_stack(file):
                header = survey.headers.get(file)
                count = header.slices if header else len(read_stack(file, version))
                slices = {Path(slice_name(str(file), n)): slice_name(name, n) for n in range(count)}
                found.names |= slices
                found.volumes[name] = list(slices)
            elif file in named or _holds_a_slice(file, survey):
                found.names[file] = name
            elif not survey.is_in_notes(file):
                others.append(name)
        except UnreadableImage as error:
            found.failures[file] = str(error)
    for note in passed_over(others, "that are reports, localisers or screenshots") + survey.notes(files):
        log.warning("%s", note)
    found.volumes |= _series_by_name(survey, files)
    if not (found.names or found.failures) and paths:
        raise FibonetError(f"{paths[0]} has no pictures. Give scans, or folders that hold some.")
    return found


def _holds_a_slice(file: Path, survey: Survey) -> bool:
    if read_labelled := survey.formats[file].read_labelled:
        return read_labelled(file) is not None
    return not survey.is_void(file)


def _series_by_name(survey: Survey, names: Mapping[Path, str]) -> dict[str, list[Path]]:
    """A series goes by its folder or, if it shares that with others, by its first file."""
    series = [files for files in survey.series() if len(files) > 1]
    series_in = Counter(files[0].parent for files in series)
    by_name = {}
    for files in series:
        first = Path(names[files[0]])
        name = f"{first.as_posix()}#series" if series_in[files[0].parent] > 1 else first.parent.as_posix()
        by_name[name] = files
    return by_name


def _files_in(path: Path, version: int, masks_among: MaskRule | None) -> dict[Path, str]:
    folder = unpacked(path) if is_archive(path) else path
    if not folder.is_dir():
        return {path: path.as_posix()}
    # Of every format, as a run of any version can classify them.
    listing = list_files(folder)
    masks = {name for name in listing.images if volume_suffix(name) and is_mask(Path(name))}
    if masks_among:
        masks |= masks_among(listing.images, version)
    if not (names := [name for name in listing.images if name not in masks]):
        raise FibonetError(f"{path} has no images. Give image files, or folders that hold some.")
    for note in passed_over(listing.others + sorted(masks), f"in {path} that are not scans"):
        log.warning("%s", note)
    return {folder / name: (path / name).as_posix() for name in names}
