"""A manifest's volumes and DICOM series, as the slices to learn from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
from tqdm import tqdm

from fibonet.data.contents import whole_files, with_array_masks
from fibonet.data.manifests.manifest import Manifest, Scan, tidied
from fibonet.data.manifests.patients import with_header_patients, with_subjects
from fibonet.data.manifests.stacking import require_stackable, with_studies
from fibonet.errors import FibonetError, some
from fibonet.readers.base import NotOneVolume, UnreadableImage
from fibonet.readers.files import Survey, passed_over, survey_files
from fibonet.readers.filling import are_faint, filled_areas
from fibonet.readers.formats import may_be_slice
from fibonet.readers.reading import MASK, describe_unreadable, file_and_part, read_stack, slice_name
from fibonet.readers.sources import require_one_orientation
from fibonet.readers.studies import volume_sequences

SliceRule = Literal["tumour", "central", "all"]

# Fewer files of one series were picked by someone, and are all kept.
_WHOLE_SERIES = 16


class _OtherGrid(UnreadableImage):
    """A volume whose mask does not fit it."""


@dataclass(frozen=True)
class Slicing:
    """`Source` describes the fields."""

    rule: SliceRule
    central_share: float
    version: int
    sequences: Sequence[str] | None = None

    def central(self, count: int) -> slice:
        dropped = 0 if self.rule == "all" else (count - math.ceil(count * self.central_share - 1e-9)) // 2
        return slice(dropped, count - dropped)

    def describe(self) -> str:
        if self.rule == "all":
            return "all that are not blank"
        central = f"the central {self.central_share:.0%}"
        return (
            f"those with tumour where there is a mask, else {central}" if self.rule == "tumour" else central
        )


def sliced(manifest: Manifest, slicing: Slicing, picked: set[str]) -> Manifest:
    """The `picked` files have rows of their own in a manifest, so each is wanted."""
    folder = manifest.folder
    manifest = whole_files(manifest, picked, slicing.version)
    names = {folder / scan.path: scan.path for scan in manifest.scans}
    survey = survey_files(names, slicing.version, {file for file, name in names.items() if name in picked})
    manifest = with_array_masks(manifest, survey, picked, slicing.version)
    volumes = {name for file, name in names.items() if survey.is_volume(file)}
    if sequences := volume_sequences(slicing.sequences):
        require_stackable(manifest, survey, sequences)
    has_labelled = any(found.read_labelled for found in survey.formats.values())
    if not (has_labelled or survey.headers or any(map(survey.is_stack, names))):
        return manifest

    scans, notes = with_subjects(manifest.scans, volumes, picked, slicing.version)
    if sequences:
        scans, of_studies = with_studies(scans, volumes, folder, sequences)
        notes += of_studies
    given_masks = {scan.mask for scan in manifest.scans}
    series = survey.series()
    series_of = {file: names[files[0]] for files in series if len(files) > 1 for file in files}
    whole = [files for files in series if len(files) >= _WHOLE_SERIES]
    outer = {file for files in whole for file in set(files) - set(files[slicing.central(len(files))])}
    ids: dict[str, tuple[str, ...]] = {}
    slices, failures, empty, misfits = [], {}, [], []
    for scan in tqdm(scans, "Slicing", unit="file", leave=False, disable=None):
        file = folder / scan.path
        try:
            try:
                found, patient = _slices_of(scan, folder, survey, slicing)
            except _OtherGrid:
                if scan.mask in given_masks:
                    raise
                # Sequences on another grid than the mask beside them are routine.
                misfits.append(scan.path)
                found, patient = _slices_of(replace(scan, mask=""), folder, survey, slicing)
        except UnreadableImage as error:
            if scan.path in picked or not isinstance(error, NotOneVolume):
                failures[file] = str(error)
            found = []
        if not (found or survey.is_in_notes(file)):
            empty.append(scan.path)
        if file in series_of:
            found = [replace(one, volume=series_of[file]) for one in found]
        if file in outer and scan.path not in picked:
            found = [_as_context(one) for one in found if one.split != "excluded"]
        slices += found
        ids.update((one.path, patient) for one in found)
    has_context = slicing.version > 1
    slices = [
        scan
        for scan in slices
        if not scan.is_context or (has_context and not _is_blank_file(folder / scan.path, outer, slicing))
    ]
    if failures:
        raise FibonetError(describe_unreadable(failures))
    if not slices:
        raise FibonetError(
            f"{folder} has no scan, only masks, scouts, phase maps or files without a picture. Add the scans."
        )
    if whole or any("#" in scan.path for scan in slices):
        notes.append(f"Slices of volumes: {slicing.describe()}.")
    if context := sum(scan.is_context for scan in slices):
        notes.append(
            f"Their {context:,} other slices are no examples of a class, but count for their patient, and "
            "can teach a locator."
        )
    origins, guessed = [manifest.patients_from], manifest.patients_guessed
    if any(not scan.patient for scan in manifest.scans if scan.path in volumes):
        origins.append("the names of the volumes")
        guessed = guessed or not manifest.patients_from
    slices, doubts, has_ids = with_header_patients(slices, ids)
    if has_ids:
        origins.append("the DICOM headers" if survey.headers else "the .mat files")
    notes += doubts + passed_over(empty, "that are reports, localisers, screenshots, blank or 4D")
    notes += survey.notes(names)
    if survey.headers and slicing.version == 1:
        notes.append("DICOM files are read as by the release that began this run: unturned, and with scouts.")
    if misfits:
        notes.append(f"Used without the mask beside them, which has another shape: {some(misfits, 3)}.")
    return replace(
        manifest,
        scans=tidied(slices),
        notes=manifest.notes + notes,
        patients_from=" and ".join(filter(None, origins)),
        patients_guessed=guessed and not has_ids,
    )


def _slices_of(
    scan: Scan, folder: Path, survey: Survey, slicing: Slicing
) -> tuple[list[Scan], tuple[str, ...]]:
    """The slices, and the ids that the file gives for their patient, the most telling first."""
    file = folder / scan.path
    if file in survey.formats and (read_labelled := survey.formats[file].read_labelled):
        if (found := read_labelled(file)) is None:
            return [], ()
        if not scan.mask:
            scan = replace(scan, mask=scan.path + MASK, marked=bool(found.mask.any()))
        return [replace(scan, label=scan.label or found.label)], (found.patient,)
    header = survey.headers.get(file)
    if survey.is_stack(file):
        slices = _chosen_slices(scan, folder, header.stacks if header else (), slicing)
        return slices, survey.patient_ids(file)
    if not may_be_slice(scan.mask):
        raise UnreadableImage("a slice whose mask is a volume; convert its series to NIfTI, or give no mask")
    return [] if survey.is_void(file) else [scan], survey.patient_ids(file)


def _chosen_slices(scan: Scan, folder: Path, stacks: tuple[int, ...], slicing: Slicing) -> list[Scan]:
    """With the others that are not blank as context, unless the user has excluded the volume.

    `stacks` are the sizes of a multi-frame file's, each of which has central slices.
    """
    stack = read_stack(folder / scan.path, slicing.version)
    areas = filled_areas(stack)
    faint = are_faint(areas)
    filled = np.flatnonzero(areas)
    ends = np.cumsum(stacks[:-1])
    chosen = np.concatenate(
        [part[slicing.central(len(part))] for part in np.split(filled, filled.searchsorted(ends))]
    )
    marked: list[bool | None] = [None] * len(stack)
    if scan.mask:
        try:
            mask = read_stack(folder / scan.mask, slicing.version)
        except UnreadableImage as error:
            raise UnreadableImage(f"its mask {scan.mask}: {error}") from error
        if [pixels.shape for pixels in mask] != [pixels.shape[-2:] for pixels in stack]:
            raise _OtherGrid(f"its mask {scan.mask} has another shape")
        stored = Path(file_and_part(str(folder / scan.path))[0])
        require_one_orientation(stored, folder / scan.mask, slicing.version)
        marked = [bool(pixels.any()) for pixels in mask]
        with_tumour = np.intersect1d(filled, np.flatnonzero(np.array(marked)))
        chosen = with_tumour if slicing.rule == "tumour" and len(with_tumour) else chosen

    def slice_at(n: int) -> Scan:
        mask = scan.mask and slice_name(scan.mask, n)
        path = slice_name(scan.path, n)
        return replace(
            scan, path=path, mask=mask, marked=marked[n], volume=scan.path, is_faint=bool(faint[n])
        )

    telling = filled[~faint[filled]]
    others = [] if scan.split == "excluded" else np.setdiff1d(telling, chosen).tolist()
    return [slice_at(n) for n in chosen.tolist()] + [_as_context(slice_at(n)) for n in others]


def _as_context(scan: Scan) -> Scan:
    return replace(scan, split="excluded", is_context=True)


def _is_blank_file(file: Path, of_series: set[Path], slicing: Slicing) -> bool:
    """The files of a series are decoded only here. One that cannot be is of no use as context either."""
    try:
        return file in of_series and not filled_areas(read_stack(file, slicing.version))[0]
    except UnreadableImage:
        return True
