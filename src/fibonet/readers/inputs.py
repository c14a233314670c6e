"""The slices of whatever is given to classify or to explain."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path

from fibonet.errors import FibonetError, some
from fibonet.readers.archives import is_archive, unpacked
from fibonet.readers.base import UnreadableImage
from fibonet.readers.files import Survey, list_files, passed_over, survey_files
from fibonet.readers.filling import are_faint, filled_areas
from fibonet.readers.formats import parts_of, volume_suffix
from fibonet.readers.reading import file_and_part, read_stack, slice_name, study_in
from fibonet.readers.studies import find_studies, missing_notes, require_channels, volume_sequences
from fibonet.readers.study_paths import plain_path
from fibonet.readers.volume_names import home_of, is_mask

log = logging.getLogger(__name__)

MaskRule = Callable[[Sequence[str], int], set[str]]


@dataclass
class Inputs:
    """`names` has each slice's name for the user, and `volumes` each volume's slices, by its name.

    Attributes:
        ids: For each slice, what its file gives for the patient. That is header text, and for no output.
        faint: The slices that show too little to count for their volume. Version 1 knows none.
    """

    names: dict[Path, str] = field(default_factory=dict)
    volumes: dict[str, list[Path]] = field(default_factory=dict)
    failures: dict[Path, str] = field(default_factory=dict)
    ids: dict[Path, tuple[str, ...]] = field(default_factory=dict, repr=False)
    faint: set[Path] = field(default_factory=set)


def require_present(paths: Sequence[Path]) -> None:
    if absent := [path for path in paths if not (path.exists() or "#" in path.name)]:
        raise FibonetError(f"{absent[0]} does not exist. Give files or folders.")


def find_inputs(
    paths: Sequence[Path], version: int, masks_among: MaskRule | None = None, sequences: Sequence[str] = ()
) -> Inputs:
    """The masks in a folder are left out: volumes by their names, and 2D files by `masks_among`.

    Volumes are stacked into studies by the model's `sequences`.
    """
    files = {file: name for path in paths for file, name in _files_in(path, version, masks_among).items()}
    parts = parts_of(paths)
    files = {file: name for file, name in files.items() if file not in parts}
    named, found, others = set(paths), Inputs(), []
    survey = survey_files(files, version, named)
    scans = _with_studies(files, survey, sequences, named) if volume_sequences(sequences) else files
    for file, name in scans.items():
        try:
            if survey.is_stack(file):
                header = survey.headers.get(file)
                count = header.slices if header else len(read_stack(file, version))
                slices = {Path(slice_name(str(file), n)): slice_name(name, n) for n in range(count)}
                if version > 1:
                    found.faint.update(compress(slices, are_faint(filled_areas(read_stack(file, version)))))
                found.names |= slices
                found.volumes[name] = list(slices)
                found.ids |= dict.fromkeys(slices, survey.patient_ids(file))
            elif (ids := _ids_of_slice(file, survey)) is not None or file in named:
                found.names[file], found.ids[file] = name, ids or ()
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


def _with_studies(
    files: Mapping[Path, str], survey: Survey, sequences: Sequence[str], named: Collection[Path]
) -> dict[Path, str]:
    """Each study takes its reference's place. Only the volumes that were given are stacked."""
    volumes = {plain_path(file): file for file in files if survey.is_volume(file)}
    studies = find_studies(volumes, sequences)
    parts = {volumes[study.reference]: study.part for study in studies.found}
    stacked = {volumes[file] for study in studies.found for file in study.files}
    homes = {home_of(study.reference) for study in studies.found}
    others = {
        volumes[file]
        for file in studies.others
        if home_of(file) in homes or (homes and volumes[file] not in named)
    }
    scans, alone = {}, []
    for file, name in files.items():
        if file in parts:
            scans[Path(f"{file}{parts[file]}")] = name + parts[file]
        elif file not in stacked and file not in others:
            scans[file] = name
            if study := study_in(file):
                require_channels(study, sequences)
            elif survey.is_stack(file) or file in survey.headers or file_and_part(str(file))[1].isdigit():
                alone.append(name)

    shown = {file: files[given] for file, given in volumes.items()}
    notes = studies.notes + missing_notes(studies.found, sequences, shown)
    notes += passed_over(sorted(files[file] for file in others), "of other sequences")
    if alone:
        notes.append(
            f"The model takes {', '.join(sequences)}, but {len(alone)} file(s) are no whole volumes of those "
            f"names, so each stands in for all: {some(alone, 3)}. Convert DICOM to NIfTI, name each volume "
            "by its sequence, and give the study's folder."
        )
    for note in notes:
        log.warning("%s", note)
    return scans


def _ids_of_slice(file: Path, survey: Survey) -> tuple[str, ...] | None:
    """None if the file holds no slice."""
    if read_labelled := survey.formats[file].read_labelled:
        return (labelled.patient,) if (labelled := read_labelled(file)) else None
    return None if survey.is_void(file) else survey.patient_ids(file)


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
