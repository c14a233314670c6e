"""Which 2D files in a folder are masks, and whose. Volumes are paired in `subjects`."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from fibonet.data.manifest import Manifest, Scan
from fibonet.data.masks import have_same_proportions, sides_of
from fibonet.data.reading import Reader
from fibonet.data.volumes import volume_suffix
from fibonet.errors import some

_MASK_FOLDERS = {"mask", "masks", "segmentation", "segmentations", "annotations"}
_MASK_WORD = re.compile(r"(?<=[^/])[_ -](mask|seg)$", re.IGNORECASE)
# The end of a DICOM file's name may be that of its id, as in `1.2.840.17`.
_SUFFIX = re.compile(r"\.(?!\d+$)\w+$")


def masks_among(paths: Sequence[str], version: int) -> set[str]:
    """Those in a folder such as `masks/`, and `x_mask.tif` beside `x.tif`."""
    stems = {path.rpartition(".")[0] for path in paths}
    if version > 1:
        # DICOM files often have no suffix.
        stems.update(paths)

    def lies_beside_scan(path: str) -> bool:
        stem = re.sub(r"\.\w+$", "", path)
        return stem != path and bool(_MASK_WORD.search(stem)) and _MASK_WORD.sub("", stem) in stems

    return {
        path
        for path in paths
        if not volume_suffix(path)
        and (_MASK_FOLDERS.intersection(path.casefold().split("/")[:-1]) or lies_beside_scan(path))
    }


def with_masks(scans: Sequence[Scan], masks: Collection[str], neutral: Collection[str]) -> list[Scan]:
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
        if not volume_suffix(scan.path):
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
    found = far | near
    return [replace(scan, mask=found.get(scan.path, "")) for scan in scans]


def without_misfits(manifest: Manifest, version: int) -> Manifest:
    """A file that was paired by its name alone is no mask if it cannot lie over its scan."""
    paired = [scan for scan in manifest.scans if scan.mask]
    paths = [path for scan in paired for path in (scan.path, scan.mask)]
    reader = Reader([manifest.folder / path for path in paths], sides_of, "Pairing masks", version)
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
