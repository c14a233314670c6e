"""Tumour masks of 2D scans: finding them, reading them, and leaving out the slices that they do not mark."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fibonet.data.manifests.class_names import is_healthy
from fibonet.data.manifests.manifest import Manifest, Scan
from fibonet.errors import some
from fibonet.readers.base import UnreadableImage
from fibonet.readers.files import passed_over
from fibonet.readers.formats import may_be_slice, volume_suffix
from fibonet.readers.pictures import decode_grey, has_image_content, open_image
from fibonet.readers.reading import Reader, read_slice
from fibonet.readers.sources import SliceSources

Mask = NDArray[np.bool_]

_DECODE_SIZE = 512
# Of a mask's highest value: above JPEG's ringing, and below label 1 of up to 7.
_THRESHOLD = 1 / 8
_PROPORTION_TOLERANCE = 0.03
_MASK_FOLDERS = {"mask", "masks", "segmentation", "segmentations", "annotations"}
_MASK_WORD = re.compile(r"(?<=[^/])[_ -](mask|seg)$", re.IGNORECASE)
_BARE_MASK = re.compile(r"(mask|seg)(\.\w+)?", re.IGNORECASE)
# The end of a DICOM file's name may be that of its id, as in `1.2.840.17`.
_SUFFIX = re.compile(r"\.(?!\d+$)\w+$")


def on_black(pixels: NDArray[np.float32]) -> NDArray[np.float32]:
    """Inverts a mask that is drawn in black on white. No tumour fills an image's whole border."""
    border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    is_inverted = border.min() > pixels.max() * (1 - _THRESHOLD) and pixels.min() < pixels.max() * _THRESHOLD
    return pixels.max() - pixels if is_inverted else pixels


def decode_mask(content: bytes) -> Mask:
    pixels = on_black(np.asarray(decode_grey(content, _DECODE_SIZE)))
    # In a lossless file a 1 is a label. In a lossy one, with nothing brighter, it is noise.
    if 0 < pixels.max() <= 255 * _THRESHOLD and _is_lossy(content):
        return np.zeros(pixels.shape, bool)
    return pixels > pixels.max() * _THRESHOLD


def read_mask(file: Path, scan: Path, version: int) -> Mask:
    """Lying over the slice as it is read. A picture has no orientation, so it follows its DICOM scan's."""
    mask = decode_mask(read_slice(file, version))
    is_picture = file.is_file() and has_image_content(file)
    if is_picture and (source := SliceSources(version).of(scan)):
        return source.turned_alike(mask)
    return mask


def have_same_proportions(shape: tuple[int, ...], other: tuple[int, ...]) -> bool:
    return abs(shape[0] * other[1] / (shape[1] * other[0]) - 1) <= _PROPORTION_TOLERANCE


def is_bare_mask(path: str, version: int) -> bool:
    """A 2D file named just `mask` or `seg`. Version 1 takes it for a scan."""
    return version > 1 and bool(_BARE_MASK.fullmatch(posixpath.basename(path))) and not volume_suffix(path)


def masks_among(paths: Sequence[str], version: int, by_folder: bool = True) -> set[str]:
    """Those in a folder such as `masks/`, `x_mask.tif` beside `x.tif`, and a bare `mask.tif`."""
    stems = {path.rpartition(".")[0] for path in paths}
    if version > 1:
        # DICOM files often have no suffix.
        stems.update(paths)

    def lies_in_mask_folder(path: str) -> bool:
        return by_folder and not _MASK_FOLDERS.isdisjoint(path.casefold().split("/")[:-1])

    def lies_beside_scan(path: str) -> bool:
        stem = re.sub(r"\.\w+$", "", path)
        return stem != path and bool(_MASK_WORD.search(stem)) and _MASK_WORD.sub("", stem) in stems

    return {
        path
        for path in paths
        if not volume_suffix(path)
        and (lies_in_mask_folder(path) or lies_beside_scan(path) or is_bare_mask(path, version))
    }


def with_masks(scans: Sequence[Scan], masks: Collection[str], neutral: Collection[str] = ()) -> list[Scan]:
    """Each scan with the mask of its name. `neutral` folders, such as `images/`, stand where `masks/` does.

    A mask that lies higher up, as `masks/1.png` for `glioma/1.png`, needs to have one scan of its name below.
    """
    if not masks:
        return list(scans)

    def place(path: str) -> tuple[tuple[str, ...], str]:
        folder, name = posixpath.split(path.casefold())
        telling = (part for part in folder.split("/") if part not in neutral and part not in _MASK_FOLDERS)
        return tuple(telling), _SUFFIX.sub("", name)

    beside, below = defaultdict(list), defaultdict(list)
    for scan in scans:
        if may_be_slice(scan.path):
            folders, stem = place(scan.path)
            beside[folders, stem].append(scan.path)
            for depth in range(len(folders)):
                below[folders[:depth], stem].append(scan.path)

    near: dict[str, str] = {}
    far: dict[str, str] = {}
    for mask in sorted(masks):
        folders, stem = place(mask)
        for key in ((folders, stem), (folders, _MASK_WORD.sub("", stem))):
            near |= dict.fromkeys(beside[key], mask)
            if not beside[key] and len(below[key]) == 1:
                far[below[key][0]] = mask
    found = _bare_masks_by_scan(scans, masks) | far | near
    return [replace(scan, mask=found.get(scan.path, "")) for scan in scans]


def unused_masks_notes(masks: Collection[str], scans: Sequence[Scan]) -> list[str]:
    unused = set(masks) - {scan.mask for scan in scans}
    return passed_over(sorted(unused), "named as masks, but of no scan here")


def without_misfits(manifest: Manifest, version: int) -> Manifest:
    """A file that was paired by its name alone is no mask if it cannot lie over its scan."""
    paired = [scan for scan in manifest.scans if scan.mask]
    paths = [path for scan in paired for path in (scan.path, scan.mask)]
    reader = Reader([manifest.folder / path for path in paths], _sides_of, "Pairing masks", version)
    sides = {paths[index]: found for index, found in reader}
    misfits = {
        scan.path
        for scan in paired
        if not (
            scan.path in sides
            and scan.mask in sides
            and have_same_proportions(sides[scan.path], sides[scan.mask])
        )
    }
    if not misfits:
        return manifest
    note = (
        f"Used {len(misfits)} file(s) without the mask of their name, which is unreadable or has other "
        f"proportions: {some(sorted(misfits), 3)}."
    )
    scans = [replace(scan, mask="") if scan.path in misfits else scan for scan in manifest.scans]
    return replace(manifest, scans=scans, notes=[*manifest.notes, note])


def without_empty_masks(manifest: Manifest, version: int) -> Manifest:
    """Such slices keep their rows, as context. A class is healthy by its name, or if no mask marks it."""
    healthy = set(filter(is_healthy, manifest.classes))
    manifest = _with_masks_read(manifest, healthy, version)
    with_tumour = {scan.label for scan in manifest.scans if scan.marked} - healthy

    def is_mislabelled(scan: Scan) -> bool:
        return scan.marked is False and scan.label in with_tumour and scan.split != "excluded"

    if not (counts := Counter(scan.label for scan in manifest.scans if is_mislabelled(scan))):
        return manifest
    by_class = some(f"{count} of {label}" for label, count in sorted(counts.items()))
    note = (
        f"Left out {counts.total()} slice(s) with an empty mask ({by_class}) as examples of their class. "
        "They count for their patient, and can teach a locator."
    )
    scans = [
        replace(scan, split="excluded", is_context=True) if is_mislabelled(scan) else scan
        for scan in manifest.scans
    ]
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


def _bare_masks_by_scan(scans: Sequence[Scan], masks: Collection[str]) -> dict[str, str]:
    """Such a name does not say whose mask it is, so its folder must hold one scan."""
    scans_in = defaultdict(list)
    for scan in scans:
        scans_in[posixpath.dirname(scan.path)].append(scan.path)
    found = {}
    for mask in sorted(masks):
        folder, name = posixpath.split(mask)
        beside = scans_in[folder]
        if _BARE_MASK.fullmatch(name) and len(beside) == 1 and may_be_slice(beside[0]):
            found[beside[0]] = mask
    return found


def _is_lossy(content: bytes) -> bool:
    with open_image(content) as image:
        # `VP8L` marks a lossless WebP.
        is_lossy_webp = image.format == "WEBP" and b"VP8L" not in content[:64]
        return (
            is_lossy_webp or image.format in ("JPEG", "MPO") or "jpeg" in str(image.info.get("compression"))
        )


def _sides_of(content: bytes) -> tuple[int, ...]:
    """From its header, the shorter first, as a picture may be turned when it is read."""
    try:
        with open_image(content) as image:
            return tuple(sorted(image.size))
    except Exception as error:  # A damaged file can fail in any way.
        raise UnreadableImage("damaged") from error
