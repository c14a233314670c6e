"""The path of a study: some volumes that are read together, as channels.

`p1/x_t2.nii.gz#t1+none+t2` has the reference volume, whose grid the study takes, and then each channel: how
the name of its volume ends, or `none`. Where names differ in other ways, each is a whole path from the
reference's folder. `@2` is the second volume of a 4D reference. So reading a study needs no search.
`p1/x_seg.nii.gz#on=x_t2.nii.gz` is a mask on the grid of that reference.
"""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import quote, unquote

from fibonet.readers.formats import volume_suffix
from fibonet.readers.volume_names import stem_of

_MISSING = "none"
_STUDY = re.compile(r"(.+)#(@\d+|[^#/\\+]+(?:\+[^#/\\+]+)+)", re.DOTALL)
_ON = "#on="
_RESERVED = re.compile(r"[%+#@/\\]")


class Member(NamedTuple):
    """`number` counts the volumes of a 4D file from 1, and is 0 for a 3D file."""

    file: Path
    number: int = 0


@dataclass(frozen=True)
class Study:
    """A member for each channel, or None where its sequence is missing."""

    reference: Path
    members: tuple[Member | None, ...]

    @classmethod
    def at(cls, path: str | Path) -> Self | None:
        """None for any other path."""
        match = _STUDY.fullmatch(str(path))
        if not (match and volume_suffix(match[1])) or os.access(path, os.F_OK):
            return None
        reference = Path(match[1])
        return cls(reference, _members(reference, match[2].split("+")))

    @property
    def files(self) -> list[Path]:
        return list(dict.fromkeys(member.file for member in self.members if member))

    @property
    def part(self) -> str:
        """What follows the reference's path. One volume alone needs nothing."""
        if self.members == (Member(self.reference),):
            return ""
        stems = {file: stem_of(file) for file in self.files}
        # Up to the last separator that leaves each name a word.
        shared = re.sub(r"[^\W_]*$", "", os.path.commonprefix([stem[:-1] for stem in stems.values()]))  # noqa: RUF071
        words = self._words({file: stem.removeprefix(shared) for file, stem in stems.items()})
        if _members(self.reference, words) != self.members:
            words = self._words({file: os.path.relpath(file, self.reference.parent) for file in stems})
        return "#" + "+".join(words)

    def _words(self, names: dict[Path, str]) -> list[str]:
        def word(member: Member) -> str:
            if member.number:
                return f"@{member.number}"
            return _quoted(names[member.file])

        return [word(member) if member else _MISSING for member in self.members]


@dataclass(frozen=True)
class ResampledMask:
    """A mask that is read on the grid of a study's reference."""

    mask: Path
    reference: Path

    @classmethod
    def at(cls, path: Path) -> Self | None:
        """None for any other path."""
        name, _, word = path.name.rpartition(_ON)
        if not volume_suffix(name) or os.access(path, os.F_OK):
            return None
        return cls(path.with_name(name), plain_path(path.parent / unquote(word)))

    @property
    def files(self) -> list[Path]:
        return [self.mask, self.reference]

    @property
    def part(self) -> str:
        """What follows the mask's path."""
        return _ON + _quoted(os.path.relpath(self.reference, self.mask.parent))


def plain_path(file: Path) -> Path:
    """Absolute and without `..`, as the members of a study are compared. Links keep their names."""
    return Path(os.path.normpath(file.absolute()))


def _quoted(name: str) -> str:
    return _RESERVED.sub(lambda sign: quote(sign[0], safe=""), Path(name).as_posix())


def _members(reference: Path, words: list[str]) -> tuple[Member | None, ...]:
    stem = stem_of(reference)
    own_ending = max(filter(stem.endswith, map(unquote, words)), key=len, default="")
    # BraTS 2015 has each volume in a folder of its own name.
    is_wrapped = reference.parent.name == stem

    def member(word: str) -> Member | None:
        if word == _MISSING:
            return None
        if re.fullmatch(r"@[1-9]\d{0,3}", word):
            return Member(reference, int(word[1:]))
        if volume_suffix(name := unquote(word)):
            return Member(plain_path(reference.parent / name))
        name = stem.removesuffix(own_ending) + name
        folder = reference.parent.parent / name if is_wrapped else reference.parent
        return Member(folder / (name + reference.name.removeprefix(stem)))

    return tuple(map(member, words))
