"""A manifest's volumes and DICOM series, as the slices to learn from."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
from tqdm import tqdm

from fibonet.data.manifests.manifest import Manifest, Scan, tidied
from fibonet.data.manifests.patients import with_header_patients
from fibonet.data.manifests.subjects import with_subjects
from fibonet.errors import FibonetError, some
from fibonet.readers.dicom import Header
from fibonet.readers.figshare import read_mat
from fibonet.readers.files import list_files, passed_over
from fibonet.readers.pictures import UnreadableImage
from fibonet.readers.probing import dicom_headers, dicom_series, notes_on_kinds
from fibonet.readers.reading import describe_unreadable
from fibonet.readers.slices import MASK, file_and_part, read_stack, slice_name
from fibonet.readers.volumes import NotOneVolume, volume_suffix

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


def sliced(manifest: Manifest, slicing: Slicing, listed: bool) -> Manifest:
    """With `listed`, the scans are a manifest's rows: each file is wanted, and a folder is a series."""
    folder = manifest.folder
    picked = {scan.path for scan in manifest.scans} if listed else set()
    found_scans = (
        [file for scan in manifest.scans for file in _files_of(scan, folder)] if listed else manifest.scans
    )
    names = {folder / scan.path: scan.path for scan in found_scans}
    named = {file for file, name in names.items() if name in picked}
    headers = dicom_headers(list(names), slicing.version, named)
    if not (headers or any(volume_suffix(s.path) or s.path.casefold().endswith(".mat") for s in found_scans)):
        return replace(manifest, scans=found_scans)

    scans, notes = with_subjects(found_scans, picked)
    unmasked = {scan.path for scan in found_scans if not scan.mask}
    whole = [files for files in dicom_series(headers) if len(files) >= _WHOLE_SERIES]
    outer = {file for files in whole for file in set(files) - set(files[slicing.central(len(files))])}
    ids: dict[str, tuple[str, ...]] = {}
    slices, failures, empty, misfits = [], {}, [], []
    for scan in tqdm(scans, "Slicing", unit="file", leave=False, disable=None):
        file = folder / scan.path
        try:
            try:
                found, patient = _slices_of(scan, folder, headers.get(file), slicing)
            except _OtherGrid:
                if scan.path not in unmasked:
                    raise
                # Sequences on another grid than the mask beside them are routine.
                misfits.append(scan.path)
                found, patient = _slices_of(replace(scan, mask=""), folder, headers.get(file), slicing)
        except UnreadableImage as error:
            if scan.path in picked or not isinstance(error, NotOneVolume):
                failures[file] = str(error)
            found = []
        if not (found or (file in headers and headers[file].kind)):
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
        rule = (
            "all that are not blank" if slicing.rule == "all" else f"the central {slicing.central_share:.0%}"
        )
        rule = f"those with tumour where there is a mask, else {rule}" if slicing.rule == "tumour" else rule
        notes.append(f"Slices of volumes: {rule}.")
    slices, doubts = with_header_patients(slices, ids)
    notes += doubts + passed_over(empty, "that are reports, localisers, screenshots, blank or 4D")
    notes += notes_on_kinds(headers, names)
    if headers and slicing.version == 1:
        notes.append("DICOM files are read as by the release that began this run: unturned, and with scouts.")
    if misfits:
        notes.append(f"Used without the mask beside them, which has another shape: {some(misfits, 3)}.")
    return replace(manifest, scans=tidied(slices), notes=manifest.notes + notes)


def _files_of(scan: Scan, folder: Path) -> list[Scan]:
    file, part = file_and_part(str(folder / scan.path))
    if part.isdigit() and volume_suffix(scan.mask) and volume_suffix(file):
        # One slice of a volume, with the whole volume's mask.
        return [replace(scan, mask=f"{scan.mask}#{part}")]
    if not (folder / scan.path).is_dir():
        return [scan]
    if not (names := list_files(folder / scan.path).images):
        raise FibonetError(f"{folder / scan.path} has no scans. Remove its row from the manifest.")
    # One folder is one subject, whatever its headers say.
    return [replace(scan, path=f"{scan.path}/{name}", patient=scan.patient or scan.path) for name in names]


def _slices_of(
    scan: Scan, folder: Path, header: Header | None, slicing: Slicing
) -> tuple[list[Scan], tuple[str, ...]]:
    """The slices, and the ids that the file gives for their patient, the most telling first."""
    file = folder / scan.path
    if file.suffix.casefold() == ".mat":
        if (found := read_mat(file)) is None:
            return [], ()
        if not scan.mask:
            scan = replace(scan, mask=scan.path + MASK, marked=bool(found.mask.any()))
        return [replace(scan, label=scan.label or found.label)], (found.patient,)
    ids = (header.patient, header.study) if header else ()
    if not (volume_suffix(file.name) or (header and header.slices > 1)):
        if volume_suffix(scan.mask):
            raise UnreadableImage(
                "a slice whose mask is a volume; convert its series to NIfTI, or give no mask"
            )
        return ([] if header and not header.slices else [scan]), ids
    stack = read_stack(file, slicing.version)
    filled = np.flatnonzero([pixels.min() != pixels.max() for pixels in stack])
    ends = np.cumsum(header.stacks[:-1] if header else [])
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
        marked = [bool(pixels.any()) for pixels in mask]
        with_tumour = np.intersect1d(filled, np.flatnonzero(np.array(marked)))
        chosen = with_tumour if slicing.rule == "tumour" and len(with_tumour) else chosen
    return [
        replace(
            scan, path=slice_name(scan.path, n), mask=scan.mask and slice_name(scan.mask, n), marked=marked[n]
        )
        for n in chosen.tolist()
    ], (*ids, scan.path) if header else ()
