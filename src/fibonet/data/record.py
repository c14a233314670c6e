"""What a checkpoint remembers of its data: enough to preprocess, and to find its own split again."""

from dataclasses import asdict, dataclass
from typing import Any

from fibonet.data.preprocessing import Preprocessing
from fibonet.data.source import Source
from fibonet.data.split_summary import SplitSummary


@dataclass(frozen=True)
class DataRecord:
    """The data of a run, without file names or pixels.

    Attributes:
        keys: For each part, the `row_keys` of its scans.
        sketches: For `train` and `val`, the sketches of the scans that the model saw.
    """

    classes: list[str]
    preprocessing: Preprocessing
    source: Source
    split: SplitSummary
    keys: dict[str, list[str]]
    sketches: dict[str, list[str]]

    def to_plain(self) -> dict[str, Any]:
        return vars(self) | {"preprocessing": asdict(self.preprocessing), "source": asdict(self.source)}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "DataRecord":
        rebuilt: dict[str, Any] = {
            "preprocessing": Preprocessing(**plain["preprocessing"]),
            "source": Source(**plain["source"]),
        }
        return cls(**plain | rebuilt)
