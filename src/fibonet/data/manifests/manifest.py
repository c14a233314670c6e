"""The list of scans in a data set, whatever it was read from."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from fibonet.data.manifests.words import has_number, words_of

_SPLIT_WORDS = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation", "validate", "validating", "dev"),
    "test": ("test", "testing", "tests", "holdout"),
}
# As `words_of` spells them.
_TRANSLATIONS = {
    "train": "treino|treinamento|entrenamiento|entrainement|apprentissage|addestramento|trainings?daten"
    "|egitim|训练[集]?|訓練[集]?|学習|훈련|обучение|обучающ[а-я]+|(data)?(latih|pelatihan)|allenamento",
    "val": "validacao|validacion|validierung|validierungsdaten|validazione|dogrulama"
    "|验证[集]?|驗證[集]?|検証|검증|валидаци[а-я]+|(data)?validasi",
    "test": "testes?|pruebas?|testdaten|测试[集]?|測試[集]?|テスト|테스트|тест(ов[а-я]+)?"
    "|(data)?(uji|pengujian)",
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
        site: Where it was made.
        is_context: It is `excluded` only as it shows nothing of its class: a slice beside the tumour. Such
            slices teach a locator, and count towards their patient's answer.
        volume: Names the volume or DICOM series that it was taken from.
        is_faint: It shows next to nothing beside that volume's other slices.
    """

    path: str
    label: str
    patient: str = ""
    split: str = ""
    mask: str = ""
    marked: bool | None = None
    site: str = ""
    is_context: bool = False
    volume: str = ""
    is_faint: bool = False


@dataclass(frozen=True)
class Manifest:
    """Scans in order of path.

    Attributes:
        notes: What a user should know about how the set was read.
        patients_from: A phrase for the user, such as "the folder names"; '' where there are no patients.
        patients_guessed: Whether they come from folder or file names without the user's saying so.
        labels_from: The like for labels that a table gives.
    """

    folder: Path
    scans: list[Scan]
    synthetic: bool = False
    notes: list[str] = field(default_factory=list)
    patients_from: str = ""
    patients_guessed: bool = False
    labels_from: str = ""

    @property
    def classes(self) -> list[str]:
        return sorted({scan.label for scan in self.scans})

    @property
    def files(self) -> list[Path]:
        return [self.folder / scan.path for scan in self.scans]


def folded(name: str) -> str:
    """Equal for names that differ only in letter case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def as_spelt_in(text: str, name: str) -> str:
    """A `name` that was taken from `text` and folded, in its own letter case again."""
    match = re.search(re.escape(name), text, re.IGNORECASE)
    return match[0] if match else name


@lru_cache(4096)
def split_named(name: str) -> str:
    """'train', 'val' or 'test' for their usual spellings, such as `Training` or `test_set`; else ''."""
    letters = re.sub(r"[\W_]", "", name).casefold()
    english = next((split for split, pattern in _SPLIT_NAMES.items() if pattern.fullmatch(letters)), "")
    return english or ("" if has_number(name) else _translated("".join(words_of(name))))


def split_mentioned(name: str) -> str:
    """Looser than `split_named`: the split is one word of the name, as in `Tumour train (80%)`."""
    words = {word.casefold() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}
    english = next((split for split, known in _SPLIT_WORDS.items() if words.intersection(known)), "")
    return split_named(name) or english or next(filter(None, map(_translated, words_of(name))), "")


def split_of(path: str) -> str:
    """By the first of a file's folders that is named as a split."""
    return next(filter(None, map(split_named, path.split("/")[:-1])), "")


def tidied(scans: list[Scan]) -> list[Scan]:
    """Scans in order of path, with each class and each patient in its commonest spelling."""
    labels, patients = _spellings(scan.label for scan in scans), _spellings(scan.patient for scan in scans)
    return [
        replace(scan, label=labels[scan.label], patient=patients[scan.patient])
        for scan in sorted(scans, key=lambda scan: scan.path)
    ]


def _spellings(names: Iterable[str]) -> dict[str, str]:
    counts = Counter(names)
    commonest = {folded(name): name for name in sorted(counts, key=lambda name: (counts[name], name))}
    return {name: commonest[folded(name)].strip() for name in counts}


def _translated(word: str) -> str:
    return next((split for split, pattern in _TRANSLATIONS.items() if re.fullmatch(pattern, word)), "")
