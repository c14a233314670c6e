"""Classes, given splits and patients, read from folder names."""

from dataclasses import replace
from pathlib import Path

from fibonet.data.manifests.catalogue import recognise
from fibonet.data.manifests.ids import are_ids
from fibonet.data.manifests.illustrations import without_illustrations
from fibonet.data.manifests.levels import (
    Folders,
    folder_patients,
    telling_folders,
    unwrapped,
    with_kinds_as_classes,
)
from fibonet.data.manifests.manifest import (
    Manifest,
    Scan,
    as_spelt_in,
    folded,
    split_mentioned,
    split_named,
    tidied,
)
from fibonet.data.manifests.mask_search import find_masks, paired
from fibonet.data.manifests.masks import unused_masks_notes
from fibonet.data.manifests.repeats import without_repeats
from fibonet.data.manifests.words import is_plane_or_sequence, is_series, mostly, says_diagnosis, says_healthy
from fibonet.data.preprocessing import VERSION
from fibonet.errors import FibonetError, some
from fibonet.readers.files import Listing, passed_over
from fibonet.tables import is_table

_UNLABELLED_FOLDERS = {"pred", "predict", "prediction", "unlabeled", "unlabelled"}
_MANY_FOLDERS, _FEW_SCANS = 10, 10


class UnclearLabels(FibonetError):
    """The scans in `folder` can be read, but not their classes."""

    def __init__(self, folder: Path, message: str) -> None:
        super().__init__(message)
        self.folder = folder


class NoClassFolders(UnclearLabels):
    """Nothing there gives any class."""


def read_layout(
    root: Path,
    listing: Listing,
    patient_folders: bool | None,
    version: int = VERSION,
    has_patients: bool = False,
) -> Manifest:
    """Read `[wrapper/][split/]class/[patient/]image`; the split may also lie below the class.

    Args:
        version: Version 1 takes the first folder below the split as the class, whatever it holds.
        has_patients: They come from elsewhere, so the subfolders of a class need not be understood.
    """
    masks = find_masks(root, listing.images, version)
    found = paired([Scan(path, "") for path in listing.images if path not in masks], masks, version)
    folders = unwrapped({scan.path: telling_folders(scan.path) for scan in found})
    known, notes = recognise(set(folders.values())), unused_masks_notes(masks, found)
    if version > 1 and not known:
        found, drawings = without_illustrations(found)
        found, repeats = without_repeats(root, found, listed=False)
        if repeats or drawings:
            folders = unwrapped({scan.path: folders[scan.path] for scan in found})
            notes = repeats + drawings + notes

    folders, splits = _below_splits(
        root, folders, _UNLABELLED_FOLDERS | (known.extra_folders if known else set())
    )
    if version > 1 and patient_folders is None:
        folders, kinds = _with_true_classes(root, folders, splits)
        notes += kinds
    if not folders:
        tables = list(filter(is_table, listing.others))
        raise NoClassFolders(
            root,
            f"{root} has no images in class folders. Put each class's images in a folder of its own, or give "
            f"a table of their labels as --data.table{f', such as {root / tables[0]}' if tables else ''}.",
        )
    if len({splits[path] == "" for path in folders}) > 1:
        raise FibonetError(
            f"{root}: some images are in train, val or test folders, but not "
            f"{some((path for path in folders if not splits[path]), 3)}. Move them into one."
        )
    patients: dict[str, str] = {}
    if patient_folders is not False and not has_patients:
        patients, doubts = folder_patients(root, folders, bool(patient_folders), version)
        notes += doubts
    scans = [
        replace(
            scan,
            label=folders[path][0],
            split=splits[path],
            patient=as_spelt_in(path, patients.get(path, "")),
        )
        for scan in found
        if (path := scan.path) in folders
    ]
    notes = [
        *passed_over([scan.path for scan in found if scan.path not in folders], "outside the class folders"),
        *notes,
        *passed_over(listing.others, "that are not images"),
    ]
    manifest = Manifest(root, tidied(scans), notes=notes)
    if any(patients.values()):
        return replace(manifest, patients_from="the folder names", patients_guessed=not patient_folders)
    return manifest


def _below_splits(root: Path, folders: Folders, ignored: set[str]) -> tuple[Folders, dict[str, str]]:
    """The files that have a class, with the folders from there on; and each one's part."""
    tops = {parts[0] for parts in folders.values() if parts and folded(parts[0]) not in ignored}
    top_splits = _split_folders(root, tops)
    below, splits = {}, {}
    for path, parts in folders.items():
        inner = parts[1:] if top_splits else parts
        if top_splits and inner[1:] and split_named(inner[0]):
            inner = inner[1:]
        if inner and parts[0] in tops:
            below[path] = (inner[0], *(name for name in inner[1:] if not split_named(name)))
            lower = next(filter(None, map(split_named, inner[1:])), "")
            splits[path] = top_splits[parts[0]] if top_splits else lower
    return below, splits


def _with_true_classes(root: Path, folders: Folders, splits: dict[str, str]) -> tuple[Folders, list[str]]:
    """The first folder may be one more wrapper, a plane, a patient, or a family of classes."""
    tops = {parts[0] for parts in folders.values()}
    if not mostly(says_diagnosis, tops):
        folders = {path: parts for path, parts in unwrapped(folders).items() if parts}
        tops = {parts[0] for parts in folders.values()}
    # A class recurs in the parts of a split, and a patient does not.
    recurs = len({(parts[0], splits[path]) for path, parts in folders.items()}) >= 1.5 * len(tops)
    are_small = len(tops) >= _MANY_FOLDERS and len(folders) < _FEW_SCANS * len(tops)
    are_classes = mostly(says_diagnosis, tops) or any(map(says_healthy, tops))
    below = {parts[1] if parts[1:] else "" for parts in folders.values()}
    hold_classes = "" not in below and len(below) > 1 and mostly(says_diagnosis, below)
    if hold_classes and all(map(is_plane_or_sequence, tops)):
        folders = {path: parts[1:] for path, parts in folders.items()}
    elif not recurs and (are_ids(tops) or (are_small and not are_classes and not is_series(tops))):
        if hold_classes and len(below) < len(tops):
            return {path: (parts[1], parts[0], *parts[2:]) for path, parts in folders.items()}, []
        raise NoClassFolders(
            root,
            f"{root}: its {len(tops)} folders, such as {some(sorted(tops), 3)}, seem to be patients, not "
            "classes. Give a table of each patient's label as --data.table. If they are classes, set "
            "--data.patient_folders false, or true if their subfolders are patients.",
        )
    folders, notes = with_kinds_as_classes(root, folders)
    return {path: parts for path, parts in folders.items() if parts}, notes


def _split_folders(root: Path, tops: set[str]) -> dict[str, str]:
    """The part that each top folder is; empty when they are classes."""
    splits = {top: split_mentioned(top) for top in tops}
    if not any(map(split_named, tops)) and len(set(splits.values()) - {""}) < 2:
        return {}
    if strangers := sorted(top for top in tops if not splits[top]):
        raise FibonetError(
            f"{root} has train, val or test folders, and beside them {some(strangers)}. "
            "Move that away or into one of them, or point data.root at the folder to use."
        )
    return splits
