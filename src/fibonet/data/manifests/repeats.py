"""Folders that repeat the scans of others: augmented, resized, or again with masks for segmentation."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fibonet.data.grouping.fingerprints import content_digest
from fibonet.data.manifests.levels import Folders, telling_folders, unwrapped
from fibonet.data.manifests.manifest import Scan, folded, split_mentioned, split_of
from fibonet.data.manifests.samples import share_copied
from fibonet.data.manifests.words import (
    is_plane_or_sequence,
    mostly,
    says_altered,
    says_diagnosis,
    says_original,
    says_person,
    says_segmentation,
    words_of,
)
from fibonet.readers.files import passed_over
from fibonet.readers.reading import Reader

_MOST_TREES = 12
_FEWEST_TWINS = 3


def without_repeats(folder: Path, scans: Sequence[Scan], listed: bool) -> tuple[list[Scan], list[str]]:
    """The scans of the other folders, which inherit the repeats' masks; and notes.

    Where a table has `listed` the scans, they are wanted, and only a folder for segmentation is a repeat.
    """
    kept = {scan.path: scan for scan in scans}
    if listed and len({bool(scan.mask) for scan in scans}) < 2:
        return list(scans), []
    folders = _without_splits(list(kept))
    trees = defaultdict(list)
    for path, parts in folders.items():
        trees[parts[0] if parts else ""].append(path)
    masked = {top for top, paths in trees.items() if mostly(lambda path: kept[path].mask, paths)}
    notes: list[str] = []
    if len(trees) > _MOST_TREES:
        return list(scans), notes
    # Copies outnumber their originals.
    for top in sorted(trees, key=lambda top: (not says_altered(top), top not in masked, -len(trees[top]))):
        others = [path for path in kept if folders[path][:1] != ((top,) if top else ())]
        repeats: list[str] = []
        if top in masked and (says_segmentation(top) or not says_diagnosis(top)):
            unmasked = [kept[path] for path in others if not kept[path].mask]
            twins = _twins(folder, [kept[path] for path in trees[top]], unmasked)
            is_repeat = len(set(twins.values())) >= max(_FEWEST_TWINS, len(trees[top]) / 2)
            if is_repeat or (unmasked and says_segmentation(top)):
                kept |= {twin.path: replace(twin, mask=scan.mask) for scan, twin in twins.items()}
                repeats = [scan.path for scan in twins] if listed else trees[top]
                notes += passed_over(repeats, "for segmentation, whose masks go to their copies")
        if (
            top
            and others
            and not (repeats or listed)
            and _is_version(folder, top, trees[top], others, folders)
        ):
            repeats = trees[top]
            reason = f"in {top}, which are copies of other scans (give it as data.root to use them)"
            notes += passed_over(repeats, reason)
        for path in repeats:
            del kept[path]
    return list(kept.values()), notes


def _without_splits(paths: Sequence[str]) -> Folders:
    """A test folder is the user's choice, even where it repeats training scans."""
    by_folder = {posixpath.dirname(path): path for path in paths}
    names = {
        folder: tuple(name for name in telling_folders(path) if not split_mentioned(name))
        for folder, path in by_folder.items()
    }
    names = unwrapped(names)
    return {path: names[posixpath.dirname(path)] for path in paths}


def _is_version(folder: Path, top: str, paths: list[str], others: list[str], folders: Folders) -> bool:
    """Pixels are asked only where names suggest it, so that plain class folders cost nothing."""
    ours, theirs = _by_name(paths, folders, 1), _by_name(others, folders, 0)
    shared = [
        name for name in ours if name in theirs and not (is_plane_or_sequence(name) or says_person(name))
    ]
    if says_altered(top):
        plain = [word for word in words_of(top) if not says_altered(word)]
        has_original = shared or any(plain and words_of(name) == plain for name in theirs)
        if has_original and any(split_of(path) in ("", "train") for path in others):
            return True
        return share_copied(folder, paths, others) >= 0.5
    if says_original(top):
        return False
    if len(shared) < 2:
        # Its classes may be spelt otherwise than the originals', or it may have none.
        is_nested = sum(map(says_diagnosis, _by_name(others, folders, 1))) > 1
        # Or it holds a few examples.
        is_odd = 4 * len(paths) < len(others) and all(map(says_diagnosis, _tops(others, folders)))
        return (
            (is_nested or is_odd) and not says_diagnosis(top) and share_copied(folder, paths, others) >= 0.5
        )
    if says_diagnosis(top) and not mostly(says_diagnosis, shared):
        return False
    name = min(shared, key=lambda name: len(theirs[name]))
    return share_copied(folder, ours[name], theirs[name]) >= 0.5


def _tops(paths: Sequence[str], folders: Folders) -> set[str]:
    return {name for path in paths for name in folders[path][:1]}


def _by_name(paths: Sequence[str], folders: Folders, start: int) -> dict[str, list[str]]:
    found = defaultdict(list)
    for path in paths:
        for name in set(folders[path][start:]):
            found[name].append(path)
    return {folded(name): found[name] for name in sorted(found)}


def _twins(folder: Path, scans: Sequence[Scan], others: Sequence[Scan]) -> dict[Scan, Scan]:
    """By bytes; or by name, if the pixels bear that out, as a repeat may have been saved again."""
    by_name = defaultdict(list)
    for other in others:
        by_name[_stem(other)].append(other)
    twins = {scan: by_name[_stem(scan)][0] for scan in scans if len(by_name[_stem(scan)]) == 1}
    first = list(twins.items())[:24]
    if not first or share_copied(folder, [a.path for a, _ in first], [b.path for _, b in first]) < 0.9:
        sizes = {_size(folder, scan) for scan in scans}
        rivals = [other for other in others if _size(folder, other) in sizes]
        theirs = {digest: rivals[n] for n, digest in _digests(folder, rivals)}
        ours = _digests(folder, scans if rivals else [])
        twins = {scans[n]: theirs[digest] for n, digest in ours if digest in theirs}
    return {scan: twin for scan, twin in twins.items() if scan.label in ("", twin.label)}


def _digests(folder: Path, scans: Sequence[Scan]) -> Reader[bytes]:
    return Reader([folder / scan.path for scan in scans], content_digest, "Comparing")


def _size(folder: Path, scan: Scan) -> int:
    file = folder / scan.path
    return file.stat().st_size if file.is_file() else 0


def _stem(scan: Scan) -> str:
    return posixpath.splitext(posixpath.basename(scan.path))[0]
