"""Which scans train, validate and test, and what that means for the score."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from fibonet.data.manifests.manifest import Manifest
from fibonet.data.splitting.stratify import deal_folds, deal_groups
from fibonet.errors import FibonetError, some

PARTS = ("train", "val", "test")
SplitMethod = Literal["grouped", "random", "given"]


@dataclass(frozen=True)
class Split:
    """The group and the part (train, val, test or excluded) of each scan of a manifest.

    Attributes:
        kind: grouped, random, given or file.
        needs_two_tested: A fold may test one class, as its series tests the others.
    """

    manifest: Manifest
    groups: Sequence[int]
    parts: Sequence[str]
    kind: str
    notes: list[str] = field(default_factory=list)
    needs_two_tested: bool = False

    def __post_init__(self) -> None:
        where = self.manifest.folder
        if len(classes := self.manifest.classes) < 2:
            raise FibonetError(f"{where} has only the class {classes[0]}. Training needs two or more.")
        if untrained := self.classes_missing_from("train"):
            raise FibonetError(
                f"{where}: no training image is left for {some(untrained)}. Check that it has one name "
                "throughout, and training scans of other patients than those in validation and test."
            )
        empty = [part for part in PARTS if part not in self.parts]
        tested = len(classes) - len(self.classes_missing_from("test"))
        if empty or (tested < 2 and self.needs_two_tested):
            fault = f"the {empty[0]} set would be empty" if empty else "only one class could be tested"
            remedy = (
                "Give the split file a row for it."
                if self.kind == "file"
                else "Check that these are your classes, and that their subfolders are patients (else set "
                "--data.patient_folders false), or add scans of more patients."
            )
            raise FibonetError(
                f"{where}: {fault}, with {len(set(self.groups))} groups of related scans in the classes "
                f"{some(classes)}. {remedy}"
            )

    def rows(self, *parts: str) -> list[int]:
        return [row for row, own in enumerate(self.parts) if own in parts]

    def classes_missing_from(self, part: str) -> list[str]:
        present = {self.manifest.scans[row].label for row in self.rows(part)}
        return [label for label in self.manifest.classes if label not in present]

    def related_to_training(self, part: str) -> int:
        trained = {self.groups[row] for row in self.rows("train")}
        return sum(self.groups[row] in trained for row in self.rows(part))


def learnt_parts(scored: str, refit: bool) -> tuple[str, ...]:
    """What the model that answers on the `scored` part has learnt from."""
    return ("train", "val") if refit and scored == "test" else ("train",)


def draw_split(
    manifest: Manifest,
    groups: Sequence[int],
    method: SplitMethod,
    val: float,
    test: float,
    seed: int,
    pooled: bool = False,
) -> Split:
    """With `pooled`, the set's own split is known to leak, and is used only on request."""
    shares = _shares(val, test)
    given = [scan.split for scan in manifest.scans]
    has_own = bool({"val", "test"}.intersection(given))
    if method == "given" and not has_own:
        raise FibonetError(
            f"{manifest.folder} has no test folder or split column. Leave out --data.split given."
        )

    notes = []
    if method == "given" or (has_own and method == "grouped" and not pooled):
        kind = "given" if "test" in given else "grouped"
        parts = _without_overlap(given, groups)
        if excluded := Counter(old for old, new in zip(given, parts, strict=True) if old != new):
            notes.append(
                f"Excluded {excluded['train']} training and {excluded['val']} validation images "
                "that share a group with a held-out image."
            )
        shares = {part: share for part, share in shares.items() if part == "train" or part not in parts}
    else:
        kind = method
        parts = ["excluded" if part == "excluded" else "train" for part in given]
        if has_own:
            notes.append("The set's own split was pooled and drawn afresh; --data.split given keeps it.")
    units = range(len(groups)) if method == "random" else groups
    return Split(manifest, groups, _dealt(manifest, parts, units, shares, seed), kind, notes, kind != "given")


def draw_fold(
    manifest: Manifest,
    groups: Sequence[int],
    method: SplitMethod,
    val: float,
    test: float,
    seed: int,
    folds: int,
    fold: int,
    pooled: bool = False,
) -> Split:
    """One of `folds` test sets. The rest is divided between training and validation as in `draw_split`."""
    given = {scan.split for scan in manifest.scans}
    if method == "given" or ("test" in given and method == "grouped" and not pooled):
        raise FibonetError(
            f"{manifest.folder}: data.folds would train on a given test set. Use data.repeats to keep that "
            "set, or give data that has none, such as the training folder."
        )
    pool = [row for row, scan in enumerate(manifest.scans) if scan.split != "excluded"]
    units = range(len(groups)) if method == "random" else groups
    labels = [manifest.scans[row].label for row in pool]
    dealt = deal_folds(labels, [units[row] for row in pool], folds, seed)
    if len(set(dealt)) < folds:
        raise FibonetError(f"{manifest.folder} has only {len(set(dealt))} groups of scans. Lower data.folds.")

    folds_of = defaultdict(set)
    first_unit: dict[str, int] = {}
    for row, label, own in zip(pool, labels, dealt, strict=True):
        folds_of[label].add(own)
        first_unit.setdefault(label, units[row])
    # A class that lies in one fold could not be learnt there, so a group of it is never tested.
    never_tested = {first_unit[label] for label in folds_of if len(folds_of[label]) == 1}
    parts = ["excluded"] * len(groups)
    for row, own in zip(pool, dealt, strict=True):
        parts[row] = "test" if own == fold and units[row] not in never_tested else "train"
    shares = {part: share for part, share in _shares(val, test).items() if part != "test"}
    notes = ["The set's own split was pooled into the folds."] if given & {"val", "test"} else []
    return Split(manifest, groups, _dealt(manifest, parts, units, shares, seed), method, notes)


def _shares(val: float, test: float) -> dict[str, float]:
    if not (val > 0 and test > 0 and val + test < 1):
        raise FibonetError("data.val_fraction and data.test_fraction must be above 0, and sum to under 1.")
    return {"train": 1 - val - test, "test": test, "val": val}


def _dealt(
    manifest: Manifest, parts: Sequence[str], units: Sequence[int], shares: dict[str, float], seed: int
) -> list[str]:
    """`parts`, with the training scans dealt again in `shares`."""
    pool = [row for row, part in enumerate(parts) if part == "train"]
    labels = [manifest.scans[row].label for row in pool]
    dealt = dict(zip(pool, deal_groups(labels, [units[row] for row in pool], shares, seed), strict=True))
    return [dealt.get(row, part) for row, part in enumerate(parts)]


def _without_overlap(given: Sequence[str], groups: Sequence[int]) -> list[str]:
    """Each group stays only in the most held-out part that it touches."""
    owners = {group: part for part in PARTS for group, own in zip(groups, given, strict=True) if own == part}
    return [
        part if owners.get(group) == part else "excluded" for group, part in zip(groups, given, strict=True)
    ]
