"""What only a file's content can settle: which files are scans of their own, and which arrays are masks."""

from dataclasses import replace
from pathlib import PurePosixPath

from fibonet.data.manifests.manifest import Manifest
from fibonet.data.manifests.masks import unused_masks_notes, with_masks, without_misfits
from fibonet.readers.files import Survey
from fibonet.readers.formats import has_scan_content, parts_of, volume_suffix
from fibonet.readers.reading import MASK
from fibonet.readers.volume_names import IMAGE_FOLDER, LABEL_FOLDER, is_mask


def whole_files(manifest: Manifest, picked: set[str], version: int) -> Manifest:
    """One scan for a pair of files, and none in a format that this version found only by a row."""
    parts = parts_of(manifest.folder / path for path in picked if volume_suffix(path))

    def is_kept(path: str) -> bool:
        if path in picked:
            return manifest.folder / path not in parts
        return volume_suffix(path, version) == volume_suffix(path) or has_scan_content(manifest.folder / path)

    return replace(manifest, scans=[scan for scan in manifest.scans if is_kept(scan.path)])


def with_array_masks(manifest: Manifest, survey: Survey, picked: set[str], version: int) -> Manifest:
    """By its name an array may be a volume, so those that are 2D masks are still among the scans."""
    if not survey.contents:
        return manifest
    contents = {scan.path: survey.contents.get(manifest.folder / scan.path) for scan in manifest.scans}
    masks = {
        path
        for path, found in contents.items()
        if found and found.is_slice and not found.has_mask and is_mask(PurePosixPath(path))
    } - picked
    holders = {path for path, found in contents.items() if found and found.has_mask}
    scans = [
        replace(scan, mask=scan.path + MASK) if scan.path in holders and not scan.mask else scan
        for scan in manifest.scans
        if scan.path not in masks
    ]
    folders = {name for path in contents for name in path.casefold().split("/")[:-1]}
    neutral = {name for name in folders if LABEL_FOLDER.fullmatch(name) or IMAGE_FOLDER.fullmatch(name)}
    unmasked = [scan for scan in scans if not (scan.mask or survey.is_stack(manifest.folder / scan.path))]
    by_name = with_masks(unmasked, masks, neutral)
    fitting = without_misfits(Manifest(manifest.folder, by_name), version)
    paired = {scan.path: scan.mask for scan in fitting.scans}
    notes = [*manifest.notes, *unused_masks_notes(masks, scans + by_name), *fitting.notes]
    scans = [replace(scan, mask=scan.mask or paired.get(scan.path, "")) for scan in scans]
    return replace(manifest, scans=scans, notes=notes)
