"""The cases of a BraTS folder, in the layouts of 2015 to 2023."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from fibonet.errors import FibonetError
from fibonet.readers.files import list_files
from fibonet.readers.formats import volume_suffix
from fibonet.readers.volume_names import LABEL_FOLDER, case_of, home_of, role_of, stem_of
from fibonet.tables import header_key

# The formats of this version only, so that a stored run finds the cases that it had.
_READING = 1
_GRADES = {
    "HGG": ("hgg", "hg", "high", "highgrade", "highgradeglioma"),
    "LGG": ("lgg", "lg", "low", "lowgrade", "lowgradeglioma", "lowergrade"),
}


@dataclass(frozen=True)
class Case:
    """By their names, `candidates` could be its label volume. `grade` is its folder's, or ''."""

    name: str
    candidates: list[Path]
    grade: str


def find_cases(root: Path) -> list[Case]:
    """A case is a folder of volumes or, where cases share a folder, the volumes that share a name."""
    if not root.exists():
        raise FibonetError(f"{root} does not exist. Give a folder of BraTS cases.")
    files = [root]
    if root.is_dir():
        listing = list_files(root, _READING)
        files = [root / name for name in (*listing.images, *listing.others)]
    by_folder: dict[Path, list[Path]] = defaultdict(list)
    for file in sorted(file.absolute() for file in files if volume_suffix(file.name, _READING)):
        by_folder[home_of(file)].append(file)
    if not by_folder:
        raise FibonetError(
            f"{root} has no NIfTI or MetaImage volume. Give a folder of BraTS cases, unpacked."
        )

    if beside := {folder.parent for folder in by_folder if LABEL_FOLDER.fullmatch(folder.name)}:
        by_folder = {
            folder: volumes
            for folder, volumes in by_folder.items()
            if folder.parent not in beside or not folder.name.casefold().startswith("image")
        }

    cases = []
    for folder, volumes in by_folder.items():
        by_name = defaultdict(list)
        for file in volumes:
            by_name[case_of(file)].append(file)
        is_top = folder == root.absolute() or root.is_file()
        labelled = [
            name for name, named in by_name.items() if any(role_of(file) == "label" for file in named)
        ]
        are_versions = all(name.startswith(folder.name) for name in labelled)
        is_shared = len(labelled) != 1 if is_top else len(labelled) > 1 and not are_versions
        is_shared = is_shared or bool(grade_named(folder.name) or LABEL_FOLDER.fullmatch(folder.name))
        # A lone label volume names its case, unless it is named for its role alone.
        names_its_case = (
            is_top and len(by_name) == 1 and labelled and labelled[0] != stem_of(by_name[labelled[0]][0])
        )
        grade = next(filter(None, (grade_named(level.name) for level in (folder, folder.parent))), "")
        for name, named in (by_name if is_shared or names_its_case else {folder.name: volumes}).items():
            cases.append(Case(name, _candidates(name, named), grade))
    return sorted(cases, key=lambda case: case.name)


def grade_named(word: str) -> str:
    """HGG or LGG for their usual spellings; else ''."""
    letters = header_key(word)
    return next((grade for grade, words in _GRADES.items() if letters in words), "")


def _candidates(name: str, volumes: list[Path]) -> list[Path]:
    for wanted in ("label", "", "mask"):
        if found := [file for file in volumes if role_of(file) == wanted]:
            return found + [file for file in volumes if not wanted and role_of(file) == "mask"]
    raise FibonetError(
        f"The case {name} has only scans, such as {volumes[0]}. Add its label volume, or remove it."
    )
