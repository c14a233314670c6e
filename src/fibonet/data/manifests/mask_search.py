"""Which of a set's files are masks, by name or by pixels, and which scan each belongs to."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from fibonet.data.manifests.manifest import Scan, folded
from fibonet.data.manifests.masks import is_bare_mask, masks_among, with_masks
from fibonet.data.manifests.samples import look_like_masks
from fibonet.readers.formats import PICTURES, format_named

# Folders that say nothing about what is in them.
NEUTRAL_FOLDERS = {"image", "images", "img", "imgs", "imagestr", "imagests", ""}
_FEWEST_FILES, _SMALLEST_SHARE = 3, 0.02
_MOST_RIVALS = 100


def find_masks(folder: Path, paths: Sequence[str], version: int, listed: bool = False) -> set[str]:
    """A file that a manifest has `listed` is wanted, so the name of its folder does not make it a mask."""
    if version == 1:
        return masks_among(paths, version)
    drawn = _drawn_masks(folder, [path for path in paths if format_named(path) is PICTURES])
    # A set of nothing but shapes is not a set of masks.
    if len(drawn) == len(paths):
        drawn = set()
    beside = masks_among(paths, version, by_folder=False)
    if listed:
        return drawn | {path for path in beside if not is_bare_mask(path, version)}
    in_folders = masks_among(paths, version) - beside - drawn
    # `segmentation/` may hold scans as well as their masks.
    names = {name for path in drawn for name in (_stem(path), re.sub(r"[_ -]\D+$", "", _stem(path)))}
    scans = {path for path in in_folders if _stem(path) in names or _parent(path) in NEUTRAL_FOLDERS}
    if look_like_masks(folder, scans):
        scans = set()
    return drawn | beside | (in_folders - scans)


def paired(scans: Sequence[Scan], masks: Collection[str], version: int) -> list[Scan]:
    """Each scan with its mask. One that it has already wins."""
    found = with_masks(scans, masks, NEUTRAL_FOLDERS)
    left = set(masks) - {scan.mask for scan in found}
    alike = _by_likeness([scan.path for scan in scans], left, version) if left and version > 1 else {}
    return [
        replace(scan, mask=scan.mask or named.mask or alike.get(scan.path, "")) if masks else scan
        for scan, named in zip(scans, found, strict=True)
    ]


def _drawn_masks(folder: Path, pictures: Sequence[str]) -> set[str]:
    """Masks share a suffix, and often a word of their paths, whatever the language."""
    kinds = defaultdict(list)
    for path in pictures:
        rest, suffix = posixpath.splitext(folded(path))
        for word in {"", *re.findall(r"[^\W\d_]+", rest)}:
            kinds[word, suffix].append(path)
    masks: set[str] = set()
    for paths in sorted(kinds.values(), key=len, reverse=True):
        is_common = len(paths) >= max(_FEWEST_FILES, _SMALLEST_SHARE * len(pictures))
        if is_common and not masks.issuperset(paths) and look_like_masks(folder, set(paths) - masks):
            masks.update(paths)
    return masks


def _by_likeness(paths: Sequence[str], masks: Collection[str], version: int) -> dict[str, str]:
    """A mask's scan has the numbers of its path, its name but for one word, and the most words in common."""
    by_numbers = defaultdict(list)
    for path in paths:
        if format_named(path) is PICTURES:
            by_numbers[_numbers(path)].append(path)
    found = {}
    for mask in sorted(masks):
        if is_bare_mask(mask, version) or len(rivals := by_numbers[_numbers(mask)]) > _MOST_RIVALS:
            continue
        name, words = _words(_stem(mask)), _words(mask)
        likeness = {
            path: (-len(name ^ other), len(words & _words(path)))
            for path in rivals
            if len(name - (other := _words(_stem(path)))) <= 1 and len(other - name) <= 1
        }
        best = [path for path in likeness if likeness[path] == max(likeness.values())]
        if len(best) == 1:
            found[best[0]] = mask
    return found


def _numbers(path: str) -> tuple[str, ...]:
    return tuple(number.lstrip("0") for number in re.findall(r"\d+", posixpath.splitext(path)[0]))


def _words(path: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+", folded(posixpath.splitext(path)[0])))


def _stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def _parent(path: str) -> str:
    return folded(posixpath.basename(posixpath.dirname(path)))
