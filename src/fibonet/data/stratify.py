"""Dealing whole groups to the parts of a split, so that each class is divided in the same shares."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np


def deal_groups(
    labels: Sequence[str], groups: Sequence[int], shares: Mapping[str, float], seed: int
) -> list[str]:
    """The part of each scan. A class with too few groups fills the parts in the order of `shares`."""
    members: dict[int, Counter[str]] = defaultdict(Counter)
    for label, group in zip(labels, groups, strict=True):
        members[group][label] += 1
    # In random order: dealing the largest first would leave the test set only the small groups.
    # RandomState's stream, unlike Generator's, is the same in every NumPy release.
    order = np.random.RandomState(seed).permutation(list(members)).tolist()
    groups_of = defaultdict(list)
    for group in order:
        for label in members[group]:
            groups_of[label].append(group)

    totals = Counter(labels)
    held: dict[str, Counter[str]] = {part: Counter() for part in shares}
    parts: dict[int, str] = {}

    def place(group: int, part: str) -> None:
        parts[group] = part
        held[part].update(members[group])

    def fullness(part: str, group: int) -> float:
        # Counting half of the group rounds each share to the nearest, rather than up or down.
        filled = (n * (held[part][label] + n / 2) / totals[label] for label, n in members[group].items())
        return sum(filled) / shares[part]

    # Rare classes choose first, and every class is trained on before any is tested.
    scarce_first = sorted(totals, key=lambda label: (len(groups_of[label]), label))
    for rank, part in enumerate(shares):
        for label in scarce_first:
            free = [group for group in groups_of[label] if group not in parts][: len(shares) - rank]
            if free and not held[part][label]:
                place(max(free, key=lambda group: members[group][label]) if rank == 0 else free[0], part)
    for group in order:
        if group not in parts:
            place(group, min(shares, key=lambda part: fullness(part, group)))
    return [parts[group] for group in groups]
