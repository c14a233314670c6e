"""The scans among some files, and what each holds, as far as is known before its pixels are decoded."""

import errno
import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from fibonet.errors import FibonetError, some
from fibonet.readers.base import VERSION, Contents, Header
from fibonet.readers.formats import (
    Format,
    contents_of,
    format_named,
    format_of,
    has_scan_content,
    is_no_scan,
    parts_of,
)
from fibonet.readers.study_paths import Study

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


@dataclass(frozen=True)
class Survey:
    """The format of each of some files, and the headers and contents of those that have them."""

    formats: dict[Path, Format]
    headers: dict[Path, Header]
    contents: dict[Path, Contents]

    def is_volume(self, file: Path) -> bool:
        is_slice = file in self.contents and self.contents[file].is_slice
        return self.formats[file].read_volume is not None and not is_slice

    def is_stack(self, file: Path) -> bool:
        """Whether its slices go by number."""
        has_frames = file in self.headers and self.headers[file].slices > 1
        return has_frames or bool(Study.at(file)) or self.is_volume(file)

    def is_void(self, file: Path) -> bool:
        """Whether its header shows no slice to use."""
        return file in self.headers and not self.headers[file].slices

    def is_in_notes(self, file: Path) -> bool:
        return file in self.headers and bool(self.headers[file].kind)

    def patient_ids(self, file: Path) -> tuple[str, ...]:
        """What its header gives for its patient, the most telling first."""
        if not (header := self.headers.get(file)):
            return ()
        return header.patient, header.study, *([file.as_posix()] if header.slices > 1 else [])

    def series(self) -> list[list[Path]]:
        """The single-frame files that share a folder and a series, each list in order of place."""
        series: dict[tuple[Path, str, str], list[Path]] = {}
        for file, header in self.headers.items():
            if header.slices == 1 and header.series:
                series.setdefault((file.parent, header.patient, header.series), []).append(file)
        return [sorted(files, key=lambda file: self.headers[file].place) for files in series.values()]

    def notes(self, names: Mapping[Path, str]) -> list[str]:
        """How many scouts and the like there were, and what became of them."""
        by_kind, kept, mixed = defaultdict(list), [], {}
        for file, header in self.headers.items():
            if header.kind and header.slices:
                kept.append(names[file])
            elif header.kind:
                by_kind[header.kind].append(names[file])
            if header.other_frames:
                mixed[names[file]] = header.other_frames
        notes = [note for kind in sorted(by_kind) for note in passed_over(by_kind[kind], f"that are {kind}")]
        if mixed:
            notes.append(
                f"Passed over {sum(mixed.values())} frame(s) that are phase maps, scouts or the like, "
                f"in {some(mixed, 3)}."
            )
        if kept:
            notes.append(
                f"Used {len(kept)} file(s) that seem to be scouts, phase maps or the like, as they were "
                f"given by name: {some(kept, 3)}."
            )
        return notes


def list_files(folder: Path, version: int = VERSION) -> Listing:
    """Everything below `folder` but hidden and system files, and those that a header stands for.

    Links are followed, though not in circles. For a stored run, `version` must be that of its preprocessing.
    """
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
        elif _may_be_scan(entry, version):
            listing.images.append(prefix + entry.name)
        else:
            listing.others.append(prefix + entry.name)
    headers = (name for name in listing.images if (named := format_named(name)) and named.find_parts)
    if parts := parts_of((folder / name for name in headers), version):
        listing.images = [name for name in listing.images if folder / name not in parts]
        listing.others = [name for name in listing.others if folder / name not in parts]
    return listing


def survey_files(files: Collection[Path], version: int = VERSION, named: Collection[Path] = ()) -> Survey:
    """A scout or the like has no slices, unless the user has `named` it."""
    formats = {file: format_of(file) for file in files}
    by_reader = defaultdict(list)
    for file, found in formats.items():
        if found.read_headers:
            by_reader[found.read_headers].append(file)
    headers = {}
    for read_headers, alike in by_reader.items():
        for file, header in read_headers(alike, version).items():
            headers[file] = replace(header, stacks=()) if header.kind and file not in named else header
    contents = {file: held for file in files if (held := contents_of(file))}
    return Survey(formats, headers, contents)


def passed_over(paths: list[str], reason: str) -> list[str]:
    """A note about files that were not used, or no note when there are none."""
    return [f"Passed over {len(paths)} file(s) {reason}: {some(paths, 3)}."] if paths else []


def _may_be_scan(entry: os.DirEntry[str], version: int) -> bool:
    if named := format_named(entry.name, version):
        return not (named.read_contents and is_no_scan(Path(entry)))
    return entry.is_file() and has_scan_content(Path(entry))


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
