"""The conventions that a label volume's `dataset.json`, or else its names, allow."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fibonet.errors import FibonetError, some
from fibonet.features.brats_labels import CONVENTIONS, ConventionKey, Tissue, ask_for_labels

# The first that fits counts. They are tried on files' and folders' names.
_NAMES: dict[str, tuple[ConventionKey, ...]] = {
    r"(?i)brats[-_ ]?(20\d\d[-_ ])?peds?[-_ ]?2023|brats[-_ ]?2023[-_ ]ped": (2023,),
    r"(?i)brats[-_ ]?(20\d\d[-_ ])?ped": (2023, "ped2024"),
    # Visits after treatment are numbered from 100.
    r"(?i)brats-gli-\d+-1\d\d": (2024,),
    r"(?i)brats-gli-\d|brats-(men|ssa|goat)-\d": (2023,),
    r"(?i)brats-(gli|met)\b": (2023, 2024),
    r"^BRATS_\d{3}(?!\d)|(?i:(task|dataset)0*1_braintumour)": ("decathlon",),
    r"(?i)brats2023-(gli|men|met|ssa)": (2023,),
    # A year alone is no evidence, as a project's folder may be named for one and hold other sets.
    r"(?i)brats_\w+_pat\d": (2015,),
    r"(?i)brats(1[7-9]|20)_\w+_\d|brats202[12]_\d{5}": (2017,),
}
_CORE = {Tissue.NECROSIS, Tissue.NON_ENHANCING}
# The tissues that a label of such a name can be. The first that fits counts.
_LABEL_NAMES = {
    r"o?edema|flair|\b(ed|snfh)\b": {Tissue.EDEMA},
    r"necro|cyst|\b(ncr|cc)\b": {Tissue.NECROSIS},
    r"non ?enh|\b(net|netc|nc)\b": _CORE,
    r"enhanc|\bet\b": {Tissue.ENHANCING},
    r"cavity|resection|\brc\b": {Tissue.CAVITY},
    r"whole|\bwt\b": set(Tissue),
    r"core|\btc\b": set(Tissue) - {Tissue.EDEMA},
}
# The volume's own folder and the one above, as for `labelsTr/`.
_DESCRIBED_LEVELS = 2
# A case's folder, its grade's, and the set's.
_NAMED_LEVELS = 3


@dataclass(frozen=True)
class Claim:
    """`source` says who claims it, for a message. Without `conventions`, nothing is claimed."""

    conventions: tuple[ConventionKey, ...] = ()
    source: str = ""


def claims_about(files: Sequence[Path]) -> list[Claim]:
    """A `dataset.json` comes first, as nnU-Net renumbers the labels and keeps the cases' names."""
    folders = {folder for file in files for folder in file.parents[:_DESCRIBED_LEVELS]}
    described = {folder: _declared(folder / "dataset.json") for folder in sorted(folders)}
    return [
        next(filter(None, map(described.get, file.parents[:_DESCRIBED_LEVELS])), None) or _named(file)
        for file in files
    ]


def _named(file: Path) -> Claim:
    for path in (file, *file.parents[:_NAMED_LEVELS]):
        for pattern, conventions in _NAMES.items():
            if re.search(pattern, path.name):
                return Claim(conventions, "its name or its folder's")
    return Claim()


def _declared(file: Path) -> Claim | None:
    if not file.is_file() or not (declared := _read_labels(file)):
        return None
    fitting = tuple(
        key
        for key, convention in CONVENTIONS.items()
        if all(convention.tissues.get(label) in _tissues_named(name) for label, name in declared)
    )
    if not fitting:
        listed = some(f"{label} {name[:30]!r}" for label, name in declared)
        raise FibonetError(f"{file} has labels of no known convention: {listed}. {ask_for_labels()}")
    return Claim(fitting, str(file))


def _read_labels(file: Path) -> list[tuple[int, str]]:
    """The Decathlon gives each number a name. nnU-Net 2 gives each name a number, or a region's numbers."""
    declared = []
    try:
        content = json.loads(file.read_bytes())
        # Other programs keep lists of files under this name.
        labels = content.get("labels", {}) if isinstance(content, dict) else {}
        for key, value in labels.items():
            name, numbers = (value, key) if key.isdecimal() else (key, value)
            for number in numbers if isinstance(numbers, list) else [numbers]:
                declared.append((int(number), str(name)))
    except (OSError, ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise FibonetError(f"Cannot read the labels in {file}. Correct it. {ask_for_labels()}") from error
    return [(label, name) for label, name in declared if label and name != "ignore"]


def _tissues_named(name: str) -> set[Tissue]:
    words = re.sub(r"[\W_]+", " ", name.casefold())
    return next((tissues for pattern, tissues in _LABEL_NAMES.items() if re.search(pattern, words)), set())
