"""From a manifest's rows to files: a folder is opened, and a mask that is listed as a scan is paired."""

from dataclasses import replace
from pathlib import Path

from fibonet.data.manifests.manifest import Manifest, Scan, tidied
from fibonet.data.manifests.mask_search import find_masks, paired
from fibonet.data.manifests.masks import is_bare_mask, unused_masks_notes, without_misfits
from fibonet.data.manifests.repeats import without_repeats
from fibonet.errors import FibonetError, some
from fibonet.readers.files import list_files
from fibonet.readers.formats import volume_suffix
from fibonet.readers.reading import file_and_part


def listed_files(manifest: Manifest, version: int) -> Manifest:
    """Version 1 takes every file for a scan."""
    picked = {scan.path for scan in manifest.scans}
    files = [scan for row in manifest.scans for scan in _files_of(row, manifest.folder, version)]
    if not manifest.patients_from and any(scan.patient for scan in files):
        manifest = replace(manifest, patients_from="the folders that the manifest names")
    manifest = replace(manifest, scans=files)
    return manifest if version == 1 else _with_masks_found(manifest, picked, version)


def _files_of(scan: Scan, folder: Path, version: int) -> list[Scan]:
    file, part = file_and_part(str(folder / scan.path))
    if part.isdigit() and volume_suffix(scan.mask) and volume_suffix(file):
        # One slice of a volume, with the whole volume's mask.
        return [replace(scan, mask=f"{scan.mask}#{part}")]
    if not (folder / scan.path).is_dir():
        return [scan]
    if not (names := list_files(folder / scan.path, version).images):
        raise FibonetError(f"{folder / scan.path} has no scans. Remove its row from the manifest.")
    # One folder is one subject, whatever its headers say.
    return [replace(scan, path=f"{scan.path}/{name}", patient=scan.patient or scan.path) for name in names]


def _with_masks_found(manifest: Manifest, picked: set[str], version: int) -> Manifest:
    """Among the manifest's rows, and among the files in the folders that they name."""
    folder, paths = manifest.folder, [scan.path for scan in manifest.scans]
    masks = find_masks(folder, paths, version, listed=True)
    masks |= {path for path in paths if path not in picked and is_bare_mask(path, version)}
    if not masks:
        return manifest
    scans = paired([scan for scan in manifest.scans if scan.path not in masks], masks, version)
    # Only a mask that is found by name has to prove that it fits.
    given = {scan.path for scan in manifest.scans if scan.mask}
    fitting = without_misfits(Manifest(folder, [scan for scan in scans if scan.path not in given]), version)
    notes = [*manifest.notes, *unused_masks_notes(masks, scans), *fitting.notes]
    scans, repeats = without_repeats(
        folder, [s for s in scans if s.path in given] + fitting.scans, listed=True
    )
    if rows := sorted(masks & picked):
        notes.append(f"Took {len(rows)} row(s) of the manifest as masks, not scans: {some(rows, 3)}.")
    return replace(manifest, scans=tidied(scans), notes=notes + repeats)
