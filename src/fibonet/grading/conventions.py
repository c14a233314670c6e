"""What the numbers in a label volume mean, and what a data set's names and files say about that."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from fibonet.errors import FibonetError, some
from fibonet.tables import header_key

# As `--labels` takes it and a run stores it: the first year of a convention, or a name.
type ConventionKey = int | str


class Tissue(StrEnum):
    NECROSIS = "necrosis"
    EDEMA = "edema"
    NON_ENHANCING = "non_enhancing"
    ENHANCING = "enhancing"
    CAVITY = "cavity"


@dataclass(frozen=True)
class Convention:
    """Where no label is non-enhancing tumour, that of necrosis covers both."""

    description: str
    tissues: dict[int, Tissue]

    def label_of(self, tissue: Tissue) -> int | None:
        return next((label for label, meant in self.tissues.items() if meant == tissue), None)

    @property
    def has_four_regions(self) -> bool:
        return Tissue.NON_ENHANCING in self.tissues.values()


@dataclass(frozen=True)
class Claim:
    """`source` says who claims it, for a message. Without `conventions`, nothing is claimed."""

    conventions: tuple[ConventionKey, ...] = ()
    source: str = ""


# A resection cavity is no tumour.
REGIONS = (Tissue.NECROSIS, Tissue.EDEMA, Tissue.NON_ENHANCING, Tissue.ENHANCING)
CONVENTIONS: dict[ConventionKey, Convention] = {
    2015: Convention(
        "BraTS 2015 (1 necrosis, 2 oedema, 3 non-enhancing, 4 enhancing)",
        {1: Tissue.NECROSIS, 2: Tissue.EDEMA, 3: Tissue.NON_ENHANCING, 4: Tissue.ENHANCING},
    ),
    2017: Convention(
        "BraTS 2017 to 2022 (1 necrosis and non-enhancing, 2 oedema, 4 enhancing)",
        {1: Tissue.NECROSIS, 2: Tissue.EDEMA, 4: Tissue.ENHANCING},
    ),
    2023: Convention(
        "BraTS 2023 (1 necrosis and non-enhancing, 2 oedema, 3 enhancing)",
        {1: Tissue.NECROSIS, 2: Tissue.EDEMA, 3: Tissue.ENHANCING},
    ),
    2024: Convention(
        "BraTS 2024 (1 necrosis and non-enhancing, 2 oedema, 3 enhancing, 4 resection cavity, not counted)",
        {1: Tissue.NECROSIS, 2: Tissue.EDEMA, 3: Tissue.ENHANCING, 4: Tissue.CAVITY},
    ),
    "ped2024": Convention(
        "BraTS-PED 2024 (1 enhancing, 2 non-enhancing, 3 cyst, counted as necrosis, 4 oedema)",
        {1: Tissue.ENHANCING, 2: Tissue.NON_ENHANCING, 3: Tissue.NECROSIS, 4: Tissue.EDEMA},
    ),
    "decathlon": Convention(
        "Medical Decathlon and nnU-Net (1 oedema, 2 necrosis and non-enhancing, 3 enhancing)",
        {1: Tissue.EDEMA, 2: Tissue.NECROSIS, 3: Tissue.ENHANCING},
    ),
}
_SPELLINGS: dict[str, ConventionKey] = {
    **{str(year): 2015 for year in range(2012, 2017)},
    **{str(year): 2017 for year in range(2017, 2023)},
    **{str(key): key for key in CONVENTIONS},
    "ped2023": 2023,
    "nnunet": "decathlon",
}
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


def convention_named(name: int | str) -> ConventionKey:
    if key := _SPELLINGS.get(header_key(str(name))):
        return key
    raise FibonetError(
        f"The label numbers of {name} are unknown. "
        "Give a BraTS year from 2012 to 2024, ped2023, ped2024, decathlon or nnunet."
    )


def ask_for_labels(*choices: ConventionKey) -> str:
    """The remedy where the convention is in doubt. `predict` and `test` have no flag, but take the table."""
    listed = " or ".join(map(str, choices or CONVENTIONS))
    return f"Give --labels {listed} to `descriptors` and use its table, or --data.labels to `grade`."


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
