"""The settings that choose a split, or a series of splits."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fibonet.data.cohort import Cohort
from fibonet.data.grouping.fingerprints import are_copies
from fibonet.data.grouping.plain_copies import plain_pairs_across
from fibonet.data.splitting.drawing import draw_fold, draw_site, draw_split
from fibonet.data.splitting.sites import SiteFolds
from fibonet.data.splitting.splits import EVERY_SCAN, Split, SplitMethod, load_split
from fibonet.errors import FibonetError

MAX_SERIES_RUNS = 1000
# For each class of the public set: training images, test images, and those of them with a copy in training.
_PUBLIC_COUNTS = np.array([(395, 105, 105), (822, 115, 109), (826, 100, 20), (827, 74, 25)])
# Resizing or encoding the set again moves a few pairs across the threshold for copies.
_COPIES_TOLERANCE = 8

Sketches = Mapping[str, Sequence[str]]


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
        if self.method == "sites":
            self._require_sites_alone()
        elif self.fold is not None and not 1 <= self.fold <= (self.folds or 0):
            raise FibonetError("data.fold must be from 1 to data.folds. For k-fold, set data.folds alone.")
        if not 1 <= self.repeats * (self.folds or 1) <= MAX_SERIES_RUNS:
            raise FibonetError(f"data.repeats × data.folds must be from 1 to {MAX_SERIES_RUNS}.")
        if self.file and self.folds:
            raise FibonetError("data.split_file fixes the test set. Leave out either it or data.folds.")
        if self.uses_every_scan and (self.file or self.folds or self.repeats > 1 or self.method == "given"):
            raise FibonetError(
                "With data.val_fraction and data.test_fraction 0, one model learns every scan. Leave out "
                "data.split_file, data.folds, data.repeats and `data.split given`."
            )

    def _require_sites_alone(self) -> None:
        if self.folds or self.file:
            raise FibonetError(
                "`data.split sites` makes one fold of each site. Leave out data.folds and data.split_file."
            )
        if self.uses_every_scan:
            raise FibonetError(
                "`data.split sites` holds scans out. Leave out either it or the fractions of 0."
            )
        if self.fold is not None and self.fold < 1:
            raise FibonetError("data.fold counts the sites from 1.")

    @property
    def uses_every_scan(self) -> bool:
        return self.val_fraction == self.test_fraction == 0

    @property
    def is_series(self) -> bool:
        has_folds = self.folds is not None or self.method == "sites"
        return self.repeats > 1 or (has_folds and self.fold is None)

    def members(self, cohort: Cohort) -> dict[tuple[int, int], SplitPlan]:
        """The single splits of a series, by repeat and fold. Each repeat takes the next seed."""
        count = self.folds
        if self.method == "sites":
            count = len(SiteFolds.of(cohort.manifest, cohort.groups).held_out)
            if self.fold is None and count * self.repeats > MAX_SERIES_RUNS:
                raise FibonetError(
                    f"{count} sites make over {MAX_SERIES_RUNS} runs. Check data.site_pattern or the `site` "
                    "column, or lower data.repeats."
                )
        folds = range(1, count + 1) if count and not self.fold else [self.fold]
        return {
            (repeat + 1, fold or 1): replace(self, seed=(self.seed + repeat) % 2**32, fold=fold, repeats=1)
            for repeat in range(self.repeats)
            for fold in folds
        }

    def draw(self, cohort: Cohort) -> Split:
        assert not self.is_series, "a series is drawn member by member"
        split = self._draw(cohort)
        return _without_seen(split, cohort, self.seen) if self.seen else split

    def _draw(self, cohort: Cohort) -> Split:
        manifest, groups = cohort.manifest, cohort.groups
        if self.uses_every_scan:
            parts = ["excluded" if scan.split == "excluded" else "train" for scan in manifest.scans]
            return Split(manifest, groups, parts, EVERY_SCAN)
        if self.file:
            return load_split(manifest, groups, Path(self.file))
        shares, pooled = (self.val_fraction, self.test_fraction), is_public_four_class_set(cohort)
        if self.method == "sites" and self.fold:
            return draw_site(manifest, groups, *shares, self.seed, self.fold, pooled)
        if self.folds and self.fold:
            return draw_fold(manifest, groups, self.method, *shares, self.seed, self.folds, self.fold, pooled)
        return draw_split(manifest, groups, self.method, *shares, self.seed, pooled)


def is_public_four_class_set(cohort: Cohort) -> bool:
    """By content: users copy its folder names for scans whose test folder must never be trained on."""
    scans = cohort.manifest.scans
    sizes = Counter((scan.label, scan.split) for scan in scans)
    classes = sorted(cohort.manifest.classes, key=lambda label: sizes[label, "train"])
    if [[sizes[label, "train"], sizes[label, "test"]] for label in classes] != _PUBLIC_COUNTS[:, :2].tolist():
        return False
    train, test = (np.flatnonzero([scan.split == part for scan in scans]) for part in ("train", "test"))
    pairs = plain_pairs_across(cohort.thumbnails[test], cohort.thumbnails[train])
    repeated = {row for rows, _ in pairs for row in test[rows].tolist()}
    copies = Counter(scans[row].label for row in repeated)
    return bool(
        np.abs([copies[label] for label in classes] - _PUBLIC_COUNTS[:, 2]).max() <= _COPIES_TOLERANCE
    )


def _without_seen(split: Split, cohort: Cohort, sketches: Sketches) -> Split:
    """Such scans join the training set, with their groups unless the split is the papers' random one."""
    parts, groups = np.array(split.parts, object), np.array(split.groups)
    labels = np.array([scan.label for scan in split.manifest.scans])
    for part in ("val", "test"):
        seen = _seen_before(cohort, sketches, part)
        if split.kind != "random":
            seen = np.isin(groups, groups[seen & (parts == part)])
        before, after = (set(labels[(parts == part) & rows]) for rows in (True, ~seen))
        if len(after) < min(2, len(before)):
            raise FibonetError(
                f"An earlier run has seen nearly all of the {part} set. Give other data, or its own split as "
                "--data.split_file RUN/split.csv, without data.folds."
            )
        # A held-out site must not be trained on.
        parts[seen & (parts == part)] = "excluded" if (split.kind, part) == ("sites", "test") else "train"
    changed, notes = Counter(parts[parts != np.array(split.parts, object)]), []
    if moved := changed["train"]:
        notes.append(
            f"Moved {moved} held-out images to training, as an earlier run has seen them or a relative."
        )
    if dropped := changed["excluded"]:
        notes.append(
            f"Excluded {dropped} images of the site {split.tested_sites[0]}, as an earlier run has seen them "
            "or a relative. That site is not new to the model."
        )
    return replace(split, parts=parts.tolist(), notes=split.notes + notes) if changed else split


def _seen_before(cohort: Cohort, sketches: Sketches, part: str) -> NDArray[np.bool_]:
    """The epoch and the temperature were chosen on the validation images, so for a test those count too."""
    return are_copies(cohort.previews, [*sketches["train"], *(sketches["val"] if part == "test" else ())])
