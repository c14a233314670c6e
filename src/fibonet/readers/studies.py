"""Which of some volumes are the wanted sequences of one study."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from fibonet.errors import FibonetError, some
from fibonet.readers.base import COLOURS, GREY, UnreadableImage
from fibonet.readers.formats import format_of, read_space
from fibonet.readers.sequence_names import SequenceNames, VolumeName, described_channels, numbered_channel
from fibonet.readers.study_paths import Member, Study
from fibonet.readers.volume_names import role_of

_VISIT = re.compile(
    r"(visit|ses|session|tp|time|timepoint|v|day|week|month|year)\d*|baseline|follow\w*|fu|p(re|ost)\w*"
)

Named = Mapping[Member, VolumeName]


@dataclass
class Studies:
    """The reference of each that is `found` is its first member. `others` are of no wanted sequence."""

    found: list[Study] = field(default_factory=list)
    others: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def volume_sequences(names: Sequence[str] | None) -> tuple[str, ...]:
    """There are none where the names are for pictures."""
    return () if set(names or ()) <= {GREY, *COLOURS} else tuple(names or ())


def find_studies(volumes: Collection[Path], names: Sequence[str]) -> Studies:
    """Each of the `volumes` must be a `plain_path`."""
    wanted = SequenceNames(names)
    read = {file: wanted.read(file) for file in volumes if role_of(file) not in ("label", "mask")}
    named = {Member(file): name for file, name in read.items() if name.sequences}
    homes = {name.home for name in named.values()}
    unnamed = [file for file, name in read.items() if name.home not in homes and not role_of(file)]
    numbered, notes = _numbered_members(unnamed, wanted)
    named |= numbered
    for member, name in named.items():
        if len(name.sequences) > 1:
            raise FibonetError(
                f"{member.file} is named as both {' and '.join(name.sequences)}. Rename it, or give longer "
                "names in --data.sequences."
            )
    found = [_study_of(members, named, names) for members in _grouped(named)]
    used = {member.file for member in named}
    return Studies(found, [file for file in volumes if file not in used], notes)


def missing_notes(studies: Sequence[Study], names: Sequence[str], shown: Mapping[Path, str]) -> list[str]:
    """For each sequence, the studies that lack it, by the name that is `shown` for their reference."""
    notes = []
    for channel, name in enumerate(names):
        if lacking := [shown[study.reference] for study in studies if not study.members[channel]]:
            notes.append(
                f"{name} is missing from {len(lacking)} of {len(studies)} studies: {some(lacking, 3)}."
            )
    return notes


def require_channels(study: Study, names: Sequence[str]) -> None:
    """For a study that was given by its path, which another run may have written."""
    wanted = SequenceNames(names)
    if len(study.members) != len(names) or any(
        member and wanted.read(member.file).sequences not in ((), (name,))
        for member, name in zip(study.members, names, strict=True)
    ):
        raise FibonetError(
            f"{study.reference}{study.part} does not have the sequences {', '.join(names)} in that order. "
            "Give the study's folder or its volumes instead."
        )


def _numbered_members(
    files: Sequence[Path], wanted: SequenceNames
) -> tuple[dict[Member, VolumeName], list[str]]:
    """Channels that have only a number go by their data set's description, or else by their order."""
    channels = [channel for file in files for channel in _channels_in(file)]
    counts: Counter[Path] = Counter()
    for member, _, number in channels:
        counts[member.file.parent] = max(counts[member.file.parent], number + 1)
    described, named, in_order = cache(described_channels), {}, False
    for member, case, number in channels:
        folder = member.file.parent
        sequences = {place: wanted.meant_by(text) for place, text in described(folder).items()}
        # Separate files may lack the last channels.
        fits = counts[folder] == len(wanted.names) or (
            counts[folder] < len(wanted.names) and not member.number
        )
        if not any(sequences.values()) and fits:
            sequences, in_order = dict(enumerate(wanted.names)), True
        if sequence := sequences.get(number):
            named[member] = VolumeName((sequence,), folder, (case,))
    note = f"No dataset.json names the numbered channels, so they are {', '.join(wanted.names)} in order."
    return named, [note] if in_order else []


def _channels_in(file: Path) -> Iterator[tuple[Member, str, int]]:
    """Each with its case, and its number from 0."""
    count = 1
    if format_of(file).read_channels:
        with suppress(UnreadableImage):
            count = read_space(file).channels
    if count > 1:
        yield from ((Member(file, number + 1), file.name, number) for number in range(count))
    elif numbered := numbered_channel(file):
        yield Member(file), *numbered


def _grouped(named: Named) -> list[list[Member]]:
    """By all the other words of their names, unless that leaves a volume alone beside its subject's."""
    exact = defaultdict(list)
    for member, name in named.items():
        exact[name.home, name.before + name.after].append(member)
    groups = {}
    strays: dict[tuple[Any, Any], list[Member]] = defaultdict(list)
    for key, members in exact.items():
        name = named[members[0]]
        if len(members) == 1 and name.after and not any(map(_VISIT.fullmatch, name.after)):
            strays[name.home, name.before] += members
        else:
            groups[key] = members
    alone = []
    for (home, before), members in strays.items():
        # As in `p01_t1_3` and `p01_t2_5`, but not `t1_p01` and `t2_p02`.
        is_one_subject = bool(re.search(r"\d", "".join(before)))
        has_repeats = len({named[member].sequences for member in members}) < len(members)
        if (home, before) in groups or (is_one_subject and not has_repeats):
            groups.setdefault((home, before), []).extend(members)
        else:
            alone += [[member] for member in members]
    return [*groups.values(), *alone]


def _study_of(members: Sequence[Member], named: Named, names: Sequence[str]) -> Study:
    by_sequence: dict[str, Member] = {}
    for member in members:
        (sequence,) = named[member].sequences
        if (first := by_sequence.setdefault(sequence, member)) != member:
            raise FibonetError(
                f"{first.file} and {member.file} could both be the {sequence} of one study. Give a longer "
                "name in --data.sequences that only one has, or leave the other out, or put each study in "
                "a folder of its own."
            )
    ordered = tuple(map(by_sequence.get, names))
    return Study(next(filter(None, ordered)).file, ordered)
