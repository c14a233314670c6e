"""Slices that bear a tumour's label, though their masks say that they do not show it."""

from collections import Counter
from dataclasses import replace

from fibonet.data.class_names import is_healthy
from fibonet.data.manifest import Manifest, Scan
from fibonet.data.masks import decode_mask
from fibonet.data.reading import Reader
from fibonet.errors import some


def without_empty_masks(manifest: Manifest, version: int) -> Manifest:
    """Such slices keep their rows, as `excluded`. A class is healthy by its name, or if no mask marks it."""
    healthy = set(filter(is_healthy, manifest.classes))
    manifest = _with_masks_read(manifest, healthy, version)
    with_tumour = {scan.label for scan in manifest.scans if scan.marked} - healthy

    def is_mislabelled(scan: Scan) -> bool:
        return scan.marked is False and scan.label in with_tumour and scan.split != "excluded"

    if not (counts := Counter(scan.label for scan in manifest.scans if is_mislabelled(scan))):
        return manifest
    by_class = some(f"{count} of {label}" for label, count in sorted(counts.items()))
    note = (
        f"Left out {counts.total()} slice(s) with an empty mask ({by_class}); --data.slices all keeps them."
    )
    scans = [replace(scan, split="excluded") if is_mislabelled(scan) else scan for scan in manifest.scans]
    return replace(manifest, scans=scans, notes=[*manifest.notes, note])


def _with_masks_read(manifest: Manifest, healthy: set[str], version: int) -> Manifest:
    unread = (scan for scan in manifest.scans if scan.marked is None and scan.label not in healthy)
    if not (masks := list(dict.fromkeys(scan.mask for scan in unread if scan.mask))):
        return manifest
    files = [manifest.folder / mask for mask in masks]
    reader = Reader(files, lambda content: bool(decode_mask(content).any()), "Reading masks", version)
    marked = {masks[index]: found for index, found in reader}
    notes = list(manifest.notes)
    # No error, as a run must still open where its scans were copied without their masks.
    if unreadable := [mask for mask in masks if mask not in marked]:
        notes.append(
            f"Cannot read {len(unreadable)} mask(s), so their slices are kept, with or without a tumour: "
            f"{some(unreadable, 3)}. Restore the masks, or correct their paths."
        )
    scans = [
        replace(scan, marked=marked[scan.mask]) if scan.mask in marked else scan for scan in manifest.scans
    ]
    return replace(manifest, scans=scans, notes=notes)
