"""Classes, given splits and patients, read from folder names."""

from dataclasses import replace
from itertools import groupby
from pathlib import Path

from fibonet.data.manifests.catalogue import recognise
from fibonet.data.manifests.manifest import Manifest, Scan, folded, split_mentioned, split_named, tidied
from fibonet.data.manifests.masks import masks_among, unused_masks_notes, with_masks
from fibonet.data.manifests.patients import folder_patients
from fibonet.data.preprocessing import VERSION
from fibonet.errors import FibonetError, some
from fibonet.readers.files import Listing, passed_over
from fibonet.readers.formats import volume_suffix
from fibonet.readers.volume_names import LABEL_FOLDER

# Folders that say nothing about what is in them.
_NEUTRAL_FOLDERS = {"image", "images", "img", "imgs", "imagestr", "imagests", ""}
_UNLABELLED_FOLDERS = {"pred", "predict", "prediction", "unlabeled", "unlabelled"}

Folders = dict[str, tuple[str, ...]]


class NoClassFolders(FibonetError):
    def __init__(self, folder: Path, tables: list[str]) -> None:
        super().__init__(
            f"{folder} has no images in class folders. Put each class's images in a folder of its own, "
            f"or give a CSV manifest as data.root{f', such as {folder / tables[0]}' if tables else ''}."
        )
        self.folder = folder


def read_layout(
    root: Path, listing: Listing, patient_folders: bool | None, version: int = VERSION
) -> Manifest:
    """Read `[wrapper/][split/]class/[patient/]image`; the split may also lie below the class."""
    masks = masks_among(listing.images, version)
    folders = _unwrapped({path: _telling_folders(path) for path in listing.images if path not in masks})
    known = recognise(set(folders.values()))
    ignored = _UNLABELLED_FOLDERS | (known.extra_folders if known else set())
    tops = {parts[0] for parts in folders.values() if parts and folded(parts[0]) not in ignored}
    splits = _split_folders(root, tops)

    scans, subfolders, unlabelled = [], [], []
    for path, parts in folders.items():
        inner = parts[1:] if splits else parts
        if not inner or parts[0] not in tops:
            unlabelled.append(path)
            continue
        split = splits[parts[0]] if splits else next(filter(None, map(split_named, inner[1:])), "")
        scans.append(Scan(path, label=inner[0], split=split))
        subfolders.append([name for name in inner[1:] if not split_named(name)])
    if not scans:
        tables = [path for path in listing.others if path.casefold().endswith(".csv")]
        raise NoClassFolders(root, tables)
    if len({scan.split == "" for scan in scans}) > 1:
        raise FibonetError(
            f"{root}: some images are in train, val or test folders, but not "
            f"{some((scan.path for scan in scans if not scan.split), 3)}. Move them into one."
        )
    if patient_folders is not False:
        patients = folder_patients(root, [scan.label for scan in scans], subfolders, bool(patient_folders))
        scans = [replace(scan, patient=patient) for scan, patient in zip(scans, patients, strict=True)]
    scans = with_masks(scans, masks, _NEUTRAL_FOLDERS)
    notes = [
        *passed_over(unlabelled, "outside the class folders"),
        *unused_masks_notes(masks, scans),
        *passed_over(listing.others, "that are not images"),
    ]
    return Manifest(root, tidied(scans), notes=notes)


def _telling_folders(path: str) -> tuple[str, ...]:
    # Unpacking an archive often doubles a folder: `Training/Training`. Numbers may repeat by chance.
    names = [name for name in path.split("/")[:-1] if folded(name) not in _NEUTRAL_FOLDERS]
    if volume_suffix(path):
        names = [name for name in names if not LABEL_FOLDER.fullmatch(name)]
    return tuple(part for name, run in groupby(names) for part in (run if name.isdigit() else [name]))


def _unwrapped(folders: Folders) -> Folders:
    while True:
        tops = {parts[0] for parts in folders.values() if parts}
        if len(tops) != 1 or split_named(*tops) or all(len(parts) < 2 for parts in folders.values()):
            return folders
        folders = {path: parts[1:] for path, parts in folders.items()}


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
