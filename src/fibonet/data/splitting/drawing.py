"""Drawing a split: whole groups are dealt to its parts, so that each class is divided in the same shares."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from fibonet.data.manifests.manifest import Manifest
from fibonet.data.splitting.sites import SiteFolds
from fibonet.data.splitting.splits import PARTS, Split, SplitMethod
from fibonet.errors import FibonetError, some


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
    has_given = bool({"val", "test"}.intersection(given))
    if method == "given" and not has_given:
        raise FibonetError(
            f"{manifest.folder} has no test folder or split column. Leave out --data.split given."
        )

    notes = []
    if method == "given" or (has_given and method == "grouped" and not pooled):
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
        if has_given:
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
    for row, label, number in zip(pool, labels, dealt, strict=True):
        folds_of[label].add(number)
        first_unit.setdefault(label, units[row])
    # A class that lies in one fold could not be learnt there, so a group of it is never tested.
    never_tested = {first_unit[label] for label in folds_of if len(folds_of[label]) == 1}
    parts = ["excluded"] * len(groups)
    for row, number in zip(pool, dealt, strict=True):
        parts[row] = "test" if number == fold and units[row] not in never_tested else "train"
    notes = ["The set's own split was pooled into the folds."] if given & {"val", "test"} else []
    parts = _dealt(manifest, parts, units, _shares_beside_test(val, test), seed)
    return Split(manifest, groups, parts, method, notes)


def draw_site(
    manifest: Manifest, groups: Sequence[int], val: float, test: float, seed: int, fold: int, pooled: bool
) -> Split:
    """One site is the test set. The others are divided between training and validation as in `draw_split`."""
    given = {scan.split for scan in manifest.scans}
    if "test" in given and not pooled:
        raise FibonetError(
            f"{manifest.folder}: `data.split sites` would train on a given test set. Leave it out to keep "
            "that set, or give data that has none, such as the training folder."
        )
    folds = SiteFolds.of(manifest, groups)
    if fold > len(folds.held_out):
        raise FibonetError(
            f"data.fold must be from 1 to {len(folds.held_out)}, for the sites {some(folds.held_out)}."
        )
    site = folds.held_out[fold - 1]
    parts = folds.parts(site)
    left_out = [
        scan for scan, part in zip(manifest.scans, parts, strict=True) if part == "excluded" != scan.split
    ]
    notes = folds.notes
    if given & {"val", "test"}:
        notes.append("The set's own split was pooled into the sites.")
    if unknown := [scan.path for scan in left_out if not scan.site]:
        notes.append(f"Excluded {len(unknown)} images whose site is not known: {some(unknown, 3)}.")
    if related := len(left_out) - len(unknown):
        notes.append(f"Excluded {related} images of other sites that share a group with the site {site}.")
    parts = _dealt(manifest, parts, groups, _shares_beside_test(val, test), seed)
    return Split(manifest, groups, parts, "sites", notes)


def deal_groups(
    labels: Sequence[str], groups: Sequence[int], shares: Mapping[str, float], seed: int
) -> list[str]:
    """The part of each scan. A class with too few groups fills the parts in the order of `shares`."""
    deal = _Deal(labels, groups, shares, seed)
    groups_of = defaultdict(list)
    for group in deal.order:
        for label in deal.members[group]:
            groups_of[label].append(group)

    # Rare classes choose first, and every class is trained on before any is tested.
    scarce_first = sorted(deal.totals, key=lambda label: (len(groups_of[label]), label))
    for rank, part in enumerate(shares):
        for label in scarce_first:
            free = [group for group in groups_of[label] if group not in deal.parts][: len(shares) - rank]
            if free and not deal.held[part][label]:
                largest = max(free, key=lambda group: deal.members[group][label])
                deal.place(largest if rank == 0 else free[0], part)
    for group in deal.order:
        if group not in deal.parts:
            deal.place(group, min(shares, key=lambda part: deal.fullness(part, group)))
    return [deal.parts[group] for group in groups]


def deal_folds(labels: Sequence[str], groups: Sequence[int], folds: int, seed: int) -> list[int]:
    """The fold of each scan, from 1. Of folds that need its classes equally, a group joins the smallest."""
    deal = _Deal(labels, groups, dict.fromkeys(range(1, folds + 1), 1.0), seed)
    for group in deal.order:
        deal.place(group, min(deal.shares, key=lambda fold: (deal.fullness(fold, group), deal.sizes[fold])))
    return [deal.parts[group] for group in groups]


class _Deal[Part]:
    def __init__(
        self, labels: Sequence[str], groups: Sequence[int], shares: Mapping[Part, float], seed: int
    ) -> None:
        self.shares = shares
        self.members: dict[int, dict[str, int]] = defaultdict(dict)
        for (group, label), count in Counter(zip(groups, labels, strict=True)).items():
            self.members[group][label] = count
        # In random order: dealing the largest first would leave the test set only the small groups.
        # RandomState's stream, unlike Generator's, is the same in every NumPy release.
        self.order: list[int] = np.random.RandomState(seed).permutation(list(self.members)).tolist()
        self.totals = Counter(labels)
        self.held = {part: dict.fromkeys(self.totals, 0) for part in shares}
        self.sizes = dict.fromkeys(shares, 0)
        self.parts: dict[int, Part] = {}

    def place(self, group: int, part: Part) -> None:
        self.parts[group] = part
        for label, count in self.members[group].items():
            self.held[part][label] += count
            self.sizes[part] += count

    def fullness(self, part: Part, group: int) -> float:
        # Counting half of the group rounds each share to the nearest, rather than up or down.
        held = self.held[part]
        filled = [n * (held[label] + n / 2) / self.totals[label] for label, n in self.members[group].items()]
        return sum(filled) / self.shares[part]


def _shares(val: float, test: float) -> dict[str, float]:
    if not (val > 0 and test > 0 and val + test < 1):
        raise FibonetError(
            "data.val_fraction and data.test_fraction must be above 0, and sum to under 1. "
            "To train on every scan, set both to 0."
        )
    return {"train": 1 - val - test, "test": test, "val": val}


def _shares_beside_test(val: float, test: float) -> dict[str, float]:
    return {part: share for part, share in _shares(val, test).items() if part != "test"}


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
    owners = {
        group: part
        for part in PARTS
        for group, given_part in zip(groups, given, strict=True)
        if given_part == part
    }
    return [
        part if owners.get(group) == part else "excluded" for group, part in zip(groups, given, strict=True)
    ]
