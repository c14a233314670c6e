"""What each level of folders is: a wrapper, a class, a kind within a class, or a patient."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import groupby
from pathlib import Path

from fibonet.data.manifests.manifest import folded, split_named
from fibonet.data.manifests.mask_search import NEUTRAL_FOLDERS
from fibonet.data.manifests.samples import share_copied
from fibonet.data.manifests.words import (
    has_number,
    is_plane_or_sequence,
    is_series,
    mostly,
    says_altered,
    says_batch,
    says_diagnosis,
    says_healthy,
    says_numbered_class,
    says_original,
    says_person,
    says_tumour_type,
    words_of,
)
from fibonet.errors import FibonetError, some
from fibonet.readers.formats import volume_suffix
from fibonet.readers.volume_names import LABEL_FOLDER

# For each file, the folders above it. Below, the first of them is its class.
Folders = dict[str, tuple[str, ...]]

_FEWEST_PATIENTS = 5
_MANY_SCANS = 8
_MOST_KINDS = 12


def telling_folders(path: str) -> tuple[str, ...]:
    # Unpacking an archive often doubles a folder: `Training/Training`. Numbers may repeat by chance.
    names = [name for name in path.split("/")[:-1] if folded(name) not in NEUTRAL_FOLDERS]
    if volume_suffix(path):
        names = [name for name in names if not LABEL_FOLDER.fullmatch(name)]
    return tuple(part for name, run in groupby(names) for part in (run if name.isdigit() else [name]))


def unwrapped(folders: Folders) -> Folders:
    while True:
        tops = {parts[0] for parts in folders.values() if parts}
        if len(tops) != 1 or split_named(*tops) or all(len(parts) < 2 for parts in folders.values()):
            return folders
        folders = {path: parts[1:] for path, parts in folders.items()}


def with_kinds_as_classes(root: Path, folders: Folders) -> tuple[Folders, list[str]]:
    """`Tumor/glioma/` beside `Normal/` is the class glioma. A file loose in `Tumor/` then has no class."""
    notes = []
    while parents := _parents_of_kinds(root, folders):
        folders = {
            path: parts[1:] if parts and parts[0] in parents else parts for path, parts in folders.items()
        }
        notes.append(
            f"The folders in {some(sorted(parents), 3)} are taken as classes. Set --data.patient_folders "
            "true if they are patients, or false to merge them."
        )
    return folders, notes


def folder_patients(
    root: Path, folders: Folders, certain: bool, version: int
) -> tuple[dict[str, str], list[str]]:
    """Each file's patient, from the folders below its class; '' where there is none. And notes.

    Taking other folders for patients would put every real patient in every part of the split, and call
    it leak-free. So unless the user is `certain`, other levels are skipped and doubt is an error.
    """
    notes: list[str] = []
    while True:
        names = {path: folded(parts[1]) if parts[1:] else "" for path, parts in folders.items()}
        distinct = set(names.values()) - {""}
        if certain or not distinct:
            return names, notes
        if not all(map(is_plane_or_sequence, distinct)):
            if not (others := _no_patients(root, folders, names) if version > 1 else set()):
                break
            notes.append(
                f"The subfolders {some(sorted(others))} are not taken as patients, as they seem to be "
                "batches or versions. Set --data.patient_folders true if they are."
            )
            distinct = others
        folders = {
            path: parts[:1] + parts[2:] if names[path] in distinct else parts
            for path, parts in folders.items()
        }

    shared_words = {name for name in _shared(folders, names) if not has_number(name)}
    if sum(name in shared_words for name in names.values()) > len(names) / 2:
        raise FibonetError(
            f"{root}: the classes would be {some(sorted({parts[0] for parts in folders.values()}), 3)}, and "
            f"they share the subfolders {some(sorted(shared_words), 3)}. If those are the real classes, give "
            "one of the folders as data.root, or the labels as --data.table. Otherwise set "
            "--data.patient_folders true if they are patients, or false if not."
        )
    return names, notes


def _parents_of_kinds(root: Path, folders: Folders) -> set[str]:
    sizes: dict[str, Counter[str]] = defaultdict(Counter)
    for parts in filter(None, folders.values()):
        sizes[parts[0]][parts[1] if parts[1:] else ""] += 1
    homes = Counter(
        name for _, name in {(folded(top), folded(name)) for top, below in sizes.items() for name in below}
    )
    has_flat_class = any(2 * below[""] > below.total() for below in sizes.values())
    parents: set[str] = set()
    doubtful: set[str] = set()
    for top, below in sizes.items():
        names = set(below) - {""}
        # Health has no kinds, only sources.
        if (
            says_healthy(top)
            or 2 * below[""] > below.total()
            or mostly(lambda n: homes[folded(n)] > 1, names)
        ):
            continue
        if len(names) == 1:
            if mostly(says_tumour_type, names) and not (says_tumour_type(top) or mostly(has_number, names)):
                parents.add(top)
            continue
        # `glioma_017` and `glioma_018` are patients, and `grade 2` and `grade 3` are not.
        if is_series(names) and (len(names) > _MOST_KINDS or not mostly(says_numbered_class, names)):
            continue
        if mostly(says_diagnosis, [_without_words_of(top, name) for name in names]):
            parents.add(top)
        elif any(map(has_number, names)) or says_tumour_type(top) or mostly(_says_no_kind, names):
            continue
        elif _are_few_and_big(names, below.total()):
            (parents if has_flat_class else doubtful).add(top)
        elif has_flat_class and _are_few_and_big(names, below.total(), _MOST_KINDS):
            doubtful.add(top)
    if doubtful and not parents:
        top = min(doubtful)
        raise FibonetError(
            f"{root}: the classes could be {some(sorted(sizes), 3)}, or subfolders such as "
            f"{some(sorted(set(sizes[top]) - {''}), 3)} in {top}. For the first, set --data.patient_folders "
            "true if the subfolders are patients, or false if not. For the second, move them up, or give "
            "the labels as --data.table."
        )
    return parents


def _without_words_of(parent: str, name: str) -> str:
    """`glioma_A` in `glioma/` says no more than its place does."""
    return " ".join(word for word in words_of(name) if word not in words_of(parent))


def _says_no_kind(name: str) -> bool:
    return is_plane_or_sequence(name) or says_altered(name) or says_original(name)


def _are_few_and_big(names: set[str], scans: int, limit: int = _FEWEST_PATIENTS) -> bool:
    return len(names) < limit and scans >= _MANY_SCANS * len(names)


def _shared(folders: Folders, names: Mapping[str, str]) -> set[str]:
    classes = Counter(name for name, _ in {(names[path], parts[0]) for path, parts in folders.items()})
    return {name for name, count in classes.items() if name and count > 1}


def _no_patients(root: Path, folders: Folders, names: Mapping[str, str]) -> set[str]:
    """Versions or batches of the scans, such as `orig`, `aug0` and `aug1` under every class."""
    sizes = Counter(filter(None, names.values()))
    distinct, shared = set(sizes), _shared(folders, names)
    classes = {parts[0] for parts in folders.values()}
    if mostly(says_person, distinct):
        return set()
    if mostly(says_altered, distinct) or all(map(says_batch, distinct)) or (len(distinct) == 1 and shared):
        return distinct
    if len(distinct) == 1 and mostly(says_healthy, distinct) and not mostly(has_number, distinct):
        return distinct
    subfolders = {(names[path], parts[0]) for path, parts in folders.items()}
    is_everywhere = len(subfolders) == len(distinct) * len(classes)
    is_big = sizes.total() >= _MANY_SCANS * len(distinct) * len(classes)
    # Patients too may be numbered anew in each class, but then without a word.
    if shared and is_everywhere and is_big and is_series(distinct) and all(map(words_of, distinct)):
        return set() if len(distinct) > _MOST_KINDS or mostly(says_diagnosis, distinct) else distinct
    if not _are_few_and_big(distinct, sizes.total()):
        return set()
    if 2 * sum(sizes[name] for name in shared) <= sizes.total():
        return set() if any(map(has_number, distinct)) else distinct
    # These may be the real classes, below folders of hospitals or the like.
    if mostly(says_diagnosis, distinct):
        return set()
    if mostly(says_diagnosis, classes) or mostly(lambda name: has_number(name) and words_of(name), shared):
        return distinct
    own = [path for path, parts in folders.items() if parts[0] == min(classes)]
    largest = max(shared, key=lambda name: (sizes[name], name))
    first, rest = ([path for path in own if (names[path] == largest) == is_in] for is_in in (True, False))
    return distinct if share_copied(root, first, rest) >= 0.5 else set()
