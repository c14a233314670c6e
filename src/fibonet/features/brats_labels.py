"""What the numbers in a label volume mean, in each year of BraTS and in the sets made from it."""

from dataclasses import dataclass
from enum import StrEnum

from fibonet.errors import FibonetError
from fibonet.tables import header_key


class Tissue(StrEnum):
    NECROSIS = "necrosis"
    EDEMA = "edema"
    NON_ENHANCING = "non_enhancing"
    ENHANCING = "enhancing"
    CAVITY = "cavity"


# A resection cavity is no tumour.
REGIONS = (Tissue.NECROSIS, Tissue.EDEMA, Tissue.NON_ENHANCING, Tissue.ENHANCING)

# As `--labels` takes it and a run stores it: the first year of a convention, or a name.
type ConventionKey = int | str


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
