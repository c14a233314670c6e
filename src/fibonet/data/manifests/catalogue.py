"""The public data sets: where to get them, how to recognise them, and their classes in English."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from fibonet.data.manifests.manifest import folded
from fibonet.errors import FibonetError
from fibonet.storage import cache_folder, write_text

TUMOUR_TYPES = {
    "Astrocitoma": "Astrocytoma",
    "Carcinoma": "Carcinoma",
    "Ependimoma": "Ependymoma",
    "Ganglioglioma": "Ganglioglioma",
    "Germinoma": "Germinoma",
    "Glioblastoma": "Glioblastoma",
    "Granuloma": "Granuloma",
    "Meduloblastoma": "Medulloblastoma",
    "Meningioma": "Meningioma",
    "Neurocitoma": "Neurocytoma",
    "Oligodendroglioma": "Oligodendroglioma",
    "Papiloma": "Papilloma",
    "Schwannoma": "Schwannoma",
    "Tuberculoma": "Tuberculoma",
    "_NORMAL": "Normal",
}
_FOUR_CLASSES = {
    "glioma_tumor": "Glioma",
    "meningioma_tumor": "Meningioma",
    "no_tumor": "No tumour",
    "pituitary_tumor": "Pituitary tumour",
}
_SEQUENCE = re.compile(r" (T1|T1C\+|T2)$", re.IGNORECASE)


@dataclass(frozen=True)
class KnownSet:
    """A public set. Folder names are in lower case.

    Attributes:
        version: On Kaggle, where a publisher may change a set under its handle.
        extra_folders: Folders of the download that are not classes.
    """

    handle: str
    version: int
    class_folders: set[tuple[str, ...]]
    extra_folders: set[str] = field(default_factory=set)


_FELTRIN = KnownSet(
    "fernando2rad/brain-tumor-mri-images-44c",
    1,
    {
        (f"{kind} {sequence}".lower(),)
        for kind in TUMOUR_TYPES
        for sequence in (("T1", "T2") if kind == "_NORMAL" else ("T1", "T1C+", "T2"))
    },
)
KNOWN_SETS = {
    "brain-4": KnownSet(
        "sartajbhuvaji/brain-tumor-classification-mri",
        2,
        {(split, label) for split in ("training", "testing") for label in _FOUR_CLASSES},
    ),
    "brain-15": _FELTRIN,
    "brain-44": _FELTRIN,
    "br35h": KnownSet(
        "ahmedhamada0/brain-tumor-detection", 12, {("yes",), ("no",)}, {"pred", "br35h-mask-rcnn"}
    ),
    "brain-2-small": KnownSet(
        "navoneel/brain-mri-images-for-brain-tumor-detection", 1, {("yes",), ("no",)}, {"brain_tumor_dataset"}
    ),
}


def recognise(folders: set[tuple[str, ...]]) -> KnownSet | None:
    """The known set whose images lie in exactly these folders."""
    names = {tuple(map(folded, parts)) for parts in folders if parts}
    for known in KNOWN_SETS.values():
        if {parts for parts in names if parts[0] not in known.extra_folders} == known.class_folders:
            return known
    return None


def without_sequence(label: str) -> str:
    return _SEQUENCE.sub("", label)


def english_names(classes: list[str]) -> list[str]:
    """Names for reports. Classes that are not a known set's keep the user's spelling."""
    names = []
    for label in classes:
        kind = without_sequence(label)
        names.append((TUMOUR_TYPES | _FOUR_CLASSES).get(kind, kind) + label[len(kind) :])
    return names if len(set(names)) == len(classes) else classes


def fetch(name: str, download: Callable[[str], str] | None = None) -> Path:
    """The folder of a known set, downloaded on first use."""
    handle = f"{KNOWN_SETS[name].handle}/versions/{KNOWN_SETS[name].version}"
    if folder := fetched(name):
        return folder
    if download is None:
        from kagglehub import dataset_download

        download = dataset_download
    try:
        folder = Path(download(handle))
    except Exception as error:  # kagglehub passes on the errors of several network libraries.
        raise FibonetError(
            f"Could not download {name} ({type(error).__name__}). Get it from "
            f"https://www.kaggle.com/datasets/{handle}, unpack it, and add --data.root FOLDER."
        ) from error
    write_text(_pointer(name), str(folder))
    return folder


def fetched(name: str) -> Path | None:
    pointer = _pointer(name)
    folder = Path(pointer.read_text(encoding="utf-8")) if pointer.is_file() else None
    return folder if folder and folder.is_dir() else None


def _pointer(name: str) -> Path:
    # Runs look for their data here, without the network or kagglehub's slow import.
    return cache_folder("downloads") / f"{KNOWN_SETS[name].handle.replace('/', '--')}.txt"
