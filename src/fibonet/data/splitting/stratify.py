"""Dealing whole groups to the parts of a split, so that each class is divided in the same shares."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np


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
