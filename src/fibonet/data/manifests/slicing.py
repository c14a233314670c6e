"""A manifest's volumes and DICOM series, as the slices to learn from."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
from tqdm import tqdm

from fibonet.data.contents import whole_files, with_array_masks
from fibonet.data.manifests.manifest import Manifest, Scan, tidied
from fibonet.data.manifests.patients import with_header_patients, with_subjects
from fibonet.errors import FibonetError, some
from fibonet.readers.base import NotOneVolume, UnreadableImage
from fibonet.readers.files import Survey, passed_over, survey_files
from fibonet.readers.formats import may_be_slice
from fibonet.readers.reading import MASK, describe_unreadable, read_stack, slice_name
from fibonet.readers.sources import require_one_orientation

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
    if not (volumes or survey.headers or any(found.read_labelled for found in survey.formats.values())):
        return manifest

    scans, notes = with_subjects(manifest.scans, volumes, picked, slicing.version)
    unmasked = {scan.path for scan in manifest.scans if not scan.mask}
    whole = [files for files in survey.series() if len(files) >= _WHOLE_SERIES]
    outer = {file for files in whole for file in set(files) - set(files[slicing.central(len(files))])}
    ids: dict[str, tuple[str, ...]] = {}
    slices, failures, empty, misfits = [], {}, [], []
    for scan in tqdm(scans, "Slicing", unit="file", leave=False, disable=None):
        file = folder / scan.path
        try:
            try:
                found, patient = _slices_of(scan, folder, survey, slicing)
            except _OtherGrid:
                if scan.path not in unmasked:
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
        if file not in outer or scan.path in picked:
            slices += found
            ids.update((one.path, patient) for one in found)
    if failures:
        raise FibonetError(describe_unreadable(failures))
    if not slices:
        raise FibonetError(
            f"{folder} has no scan, only masks, scouts, phase maps or files without a picture. Add the scans."
        )
    if whole or any("#" in scan.path for scan in slices):
        notes.append(f"Slices of volumes: {slicing.describe()}.")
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
    if read_labelled := survey.formats[file].read_labelled:
        if (found := read_labelled(file)) is None:
            return [], ()
        if not scan.mask:
            scan = replace(scan, mask=scan.path + MASK, marked=bool(found.mask.any()))
        return [replace(scan, label=scan.label or found.label)], (found.patient,)
    header = survey.headers.get(file)
    if survey.is_stack(file):
        slices = _chosen_slices(scan, folder, header.stacks if header else (), slicing)
        return slices, (header.patient, header.study, scan.path) if header else ()
    if not may_be_slice(scan.mask):
        raise UnreadableImage("a slice whose mask is a volume; convert its series to NIfTI, or give no mask")
    return [] if survey.is_void(file) else [scan], (header.patient, header.study) if header else ()


def _chosen_slices(scan: Scan, folder: Path, stacks: tuple[int, ...], slicing: Slicing) -> list[Scan]:
    """`stacks` are the sizes of a multi-frame file's, each of which has central slices."""
    stack = read_stack(folder / scan.path, slicing.version)
    filled = np.flatnonzero([pixels.min() != pixels.max() for pixels in stack])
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
        if [pixels.shape for pixels in mask] != [pixels.shape for pixels in stack]:
            raise _OtherGrid(f"its mask {scan.mask} has another shape")
        require_one_orientation(folder / scan.path, folder / scan.mask, slicing.version)
        marked = [bool(pixels.any()) for pixels in mask]
        with_tumour = np.intersect1d(filled, np.flatnonzero(np.array(marked)))
        chosen = with_tumour if slicing.rule == "tumour" and len(with_tumour) else chosen
    return [
        replace(
            scan, path=slice_name(scan.path, n), mask=scan.mask and slice_name(scan.mask, n), marked=marked[n]
        )
        for n in chosen.tolist()
    ]
