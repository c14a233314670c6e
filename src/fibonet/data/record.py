"""What a checkpoint remembers of its data: enough to preprocess, and to find its own split again."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, is_dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from fibonet.data.cohort import Cohort
from fibonet.data.context import context_of, training_context
from fibonet.data.familiarity import Familiarity
from fibonet.data.grouping import previews
from fibonet.data.grouping.fingerprints import sketches
from fibonet.data.manifests.healthy import healthy_classes
from fibonet.data.manifests.source import Source
from fibonet.data.preprocessing import Pixels, Preprocessing
from fibonet.data.splitting.splits import EVERY_SCAN, PARTS, Split, SplitSummary, learnt_parts, summarise
from fibonet.errors import FibonetError
from fibonet.storage import PathLike

# The entry of `sketches` for the scans whose masks a finder has learnt.
BY_FINDER = "finder"
_SAMPLED_SCANS = 2000
_STAND_IN_EVERY = 5


@dataclass(frozen=True)
class DataRecord:
    """The data of a run, without file names or pixels.

    Attributes:
        keys: For each part, the `row_keys` of its scans.
        sketches: For each part, the sketches of its scans; for `excluded`, of those that are related to one.
            `finder` has those that a finder behind the model has learnt. Before format 4, only `train`
            and `val` have any, and those tell only plain copies.
        refit: After it was chosen, the model learnt from the validation set too.
        familiarity: What the training scans are like. None before format 3.
        healthy: The classes that have no tumour. Empty before format 4.
    """

    classes: list[str]
    preprocessing: Preprocessing
    source: Source
    split: SplitSummary
    keys: dict[str, list[str]]
    sketches: dict[str, list[str]]
    refit: bool = False
    familiarity: Familiarity | None = None
    healthy: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, source: Source, cohort: Cohort, split: Split) -> DataRecord:
        met = {part: split.rows(part) for part in PARTS}
        met["train"] += training_context(cohort, split)
        used = {split.groups[row] for row in split.rows(*PARTS)}
        if related := [
            row
            for row in sorted(set(split.rows("excluded")) - set(met["train"]))
            if split.groups[row] in used
        ]:
            met["excluded"] = related
        return cls(
            classes=cohort.manifest.classes,
            preprocessing=cohort.preprocessing,
            source=source,
            split=summarise([split], cohort.keys, grouping=cohort.grouping),
            keys={part: [cohort.keys[row] for row in split.rows(part)] for part in PARTS},
            sketches={part: sketches(cohort.previews, rows) for part, rows in met.items()},
            familiarity=Familiarity.fit(
                *(_sample(cohort, rows + context_of(cohort, rows)) for rows in _learnt_and_new(split))
            ),
            healthy=healthy_classes(cohort.manifest, source.healthy),
        )

    @property
    def split_has_earlier_groups(self) -> bool:
        """Whether the split rests on an earlier grouping rule. A random one rests on none."""
        return self.split["grouping_version"] != previews.VERSION and self.split["kind"] not in (
            "random",
            EVERY_SCAN,
        )

    def having_met(self, others: Mapping[str, Sequence[str]]) -> DataRecord:
        """With the sketches of an earlier model that this one builds on."""
        parts = [*self.sketches, *others]
        merged = {part: [*self.sketches.get(part, ()), *others.get(part, ())] for part in parts}
        return replace(self, sketches={part: list(dict.fromkeys(merged[part])) for part in parts})

    def is_of(self, root: PathLike | None, cohort: Cohort) -> bool:
        """At the run's own place, or moved whole. A set that only shares files with it is other data."""
        if not root:
            return True
        known = set(chain(*self.keys.values()))
        if self.source.root and Path(root).expanduser().resolve() == Path(self.source.root).resolve():
            return not known.isdisjoint(cohort.keys)
        return known.issubset(cohort.keys) and len(cohort.keys) <= sum(self.split["images"].values())

    def rows(self, part: str, cohort: Cohort) -> list[int]:
        """Where the scans of one part are in `cohort`, which must have them all."""
        rows, wanted = cohort.rows_with(self.keys[part]), len(self.keys[part])
        if len(rows) < wanted:
            raise FibonetError(
                f"{wanted - len(rows)} of the run's {wanted} {part} images are missing from "
                f"{cohort.manifest.folder}, or have changed. Point --data.root at the data as it was in "
                "training."
            )
        return rows

    def learnt_rows(self, scored: str, cohort: Cohort) -> list[int]:
        return sorted(row for part in learnt_parts(scored, self.refit) for row in self.rows(part, cohort))

    def restore_split(self, cohort: Cohort) -> Split:
        """The split as it was, whatever the grouping rule would draw today."""
        parts = {row: part for part in PARTS for row in self.rows(part, cohort)}
        added = len(cohort.keys) - len(parts) - self.split["images"]["excluded"]
        notes = [f"Excluded {added} images that were added since the run began."] if added > 0 else []
        return Split(
            cohort.manifest,
            cohort.groups,
            [parts.get(row, "excluded") for row in range(len(cohort.keys))],
            "file" if self.split_has_earlier_groups else self.split["kind"],
            notes,
        )

    def to_plain(self) -> dict[str, Any]:
        return {
            name: dict(vars(value)) if is_dataclass(value) else value for name, value in vars(self).items()
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> DataRecord:
        rebuilt: dict[str, Any] = {
            "preprocessing": Preprocessing(**plain["preprocessing"]),
            "source": Source(**plain["source"] | {"version": plain["preprocessing"]["version"]}),
            "familiarity": Familiarity(**plain["familiarity"]) if plain.get("familiarity") else None,
        }
        return cls(**plain | rebuilt)


def _learnt_and_new(split: Split) -> tuple[list[int], list[int]]:
    """The limit for unfamiliar scans needs new patients. Without a validation set, some groups stand in."""
    train = split.rows("train")
    if val := split.rows("val"):
        return train, val
    standing_in = set(sorted({split.groups[row] for row in train})[::_STAND_IN_EVERY])
    learnt = [row for row in train if split.groups[row] not in standing_in]
    return learnt or train, [row for row in train if split.groups[row] in standing_in]


def _sample(cohort: Cohort, rows: list[int]) -> Iterator[Pixels]:
    return (cohort.scans.images(row) for row in rows[:: -(-len(rows) // _SAMPLED_SCANS)])
