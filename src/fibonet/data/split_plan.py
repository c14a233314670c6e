"""The settings that choose a split, or a series of splits."""

from dataclasses import dataclass, replace
from pathlib import Path

from fibonet.data.cohort import Cohort
from fibonet.data.four_class_set import is_public_four_class_set
from fibonet.data.split_file import load_split
from fibonet.data.splits import Split, SplitMethod, draw_fold, draw_split
from fibonet.data.unseen import Sketches, without_seen
from fibonet.errors import FibonetError

MAX_SERIES_RUNS = 1000


@dataclass(frozen=True)
class SplitPlan:
    """`ScanDataModule` describes the fields. Folds and repeats count from 1.

    Attributes:
        seen: What an earlier model has seen, and so must not be held out.
    """

    method: SplitMethod = "grouped"
    seed: int = 0
    file: str | None = None
    val_fraction: float = 0.2
    test_fraction: float = 0.2
    folds: int | None = None
    fold: int | None = None
    repeats: int = 1
    seen: Sketches | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.seed < 2**32:
            raise FibonetError("data.split_seed must be from 0 to 4294967295.")
        if self.folds is not None and self.folds < 2:
            raise FibonetError("data.folds must be at least 2. Leave it out for a single split.")
        if self.fold is not None and not 1 <= self.fold <= (self.folds or 0):
            raise FibonetError("data.fold must be from 1 to data.folds. For k-fold, set data.folds alone.")
        if not 1 <= self.repeats * (self.folds or 1) <= MAX_SERIES_RUNS:
            raise FibonetError(f"data.repeats × data.folds must be from 1 to {MAX_SERIES_RUNS}.")
        if self.file and self.folds:
            raise FibonetError("data.split_file fixes the test set. Leave out either it or data.folds.")

    @property
    def is_series(self) -> bool:
        return self.repeats > 1 or (self.folds is not None and self.fold is None)

    def members(self) -> dict[tuple[int, int], SplitPlan]:
        """The single splits of a series, by repeat and fold. Each repeat takes the next seed."""
        folds = range(1, self.folds + 1) if self.folds and not self.fold else [self.fold]
        return {
            (repeat + 1, fold or 1): replace(self, seed=(self.seed + repeat) % 2**32, fold=fold, repeats=1)
            for repeat in range(self.repeats)
            for fold in folds
        }

    def draw(self, cohort: Cohort) -> Split:
        assert not self.is_series, "a series is drawn member by member"
        split = self._draw(cohort)
        return without_seen(split, cohort, self.seen) if self.seen else split

    def _draw(self, cohort: Cohort) -> Split:
        manifest, groups = cohort.manifest, cohort.groups
        if self.file:
            return load_split(manifest, groups, Path(self.file))
        shares, pooled = (self.val_fraction, self.test_fraction), is_public_four_class_set(cohort)
        if self.folds and self.fold:
            return draw_fold(manifest, groups, self.method, *shares, self.seed, self.folds, self.fold, pooled)
        return draw_split(manifest, groups, self.method, *shares, self.seed, pooled)
