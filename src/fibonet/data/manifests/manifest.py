"""The list of scans in a data set, whatever it was read from."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

_SPLIT_WORDS = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation", "validate", "validating", "dev"),
    "test": ("test", "testing", "tests", "holdout"),
}
_SPLIT_NAMES = {
    split: re.compile(rf"(seg|brain|mri|data)?({'|'.join(words)})(set|data|dataset|images|imgs|split|dir)?")
    for split, words in _SPLIT_WORDS.items()
}


@dataclass(frozen=True)
class Scan:
    """One image. `path` and `mask` are relative to the manifest's folder; '' means not given.

    Attributes:
        marked: Whether its mask marks anything; None where there is none, or it has not been read.
    """

    path: str
    label: str
    patient: str = ""
    split: str = ""
    mask: str = ""
    marked: bool | None = None


@dataclass(frozen=True)
class Manifest:
    """Scans in order of path.

    Attributes:
        notes: What a user should know about how the set was read.
        patients_from: A phrase for the user, such as "the folder names"; '' where there are no patients.
        patients_guessed: Whether they come from folder or file names without the user's saying so.
    """

    folder: Path
    scans: list[Scan]
    synthetic: bool = False
    notes: list[str] = field(default_factory=list)
    patients_from: str = ""
    patients_guessed: bool = False

    @property
    def classes(self) -> list[str]:
        return sorted({scan.label for scan in self.scans})

    @property
    def files(self) -> list[Path]:
        return [self.folder / scan.path for scan in self.scans]


def folded(name: str) -> str:
    """Equal for names that differ only in letter case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def split_named(name: str) -> str:
    """'train', 'val' or 'test' for their usual spellings, such as `Training` or `test_set`; else ''."""
    letters = re.sub(r"[\W_]", "", name).casefold()
    return next((split for split, pattern in _SPLIT_NAMES.items() if pattern.fullmatch(letters)), "")


def split_mentioned(name: str) -> str:
    """Looser than `split_named`: the split is one word of the name, as in `Tumour train (80%)`."""
    words = {word.casefold() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}
    return split_named(name) or next(
        (s for s, known in _SPLIT_WORDS.items() if words.intersection(known)), ""
    )


def tidied(scans: list[Scan]) -> list[Scan]:
    """Scans in order of path, with each class in its commonest spelling and patients comparable."""
    counts = Counter(scan.label for scan in scans)
    spellings = {folded(label): label for label in sorted(counts, key=lambda label: (counts[label], label))}
    labels = {label: spellings[folded(label)].strip() for label in counts}
    return [
        replace(scan, label=labels[scan.label], patient=folded(scan.patient))
        for scan in sorted(scans, key=lambda scan: scan.path)
    ]
