"""Which sequence a volume's name says it is, and of which study."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from fibonet.errors import FibonetError
from fibonet.readers.formats import volume_suffix
from fibonet.readers.volume_names import home_of, stem_of


def _whole(pattern: str) -> re.Pattern[str]:
    """As words, though they may follow a number, as in `p01t1`."""
    return re.compile(rf"(?<![^\W\d_])(?:{pattern})(?![^\W_])")


# These see a name in lower case, with spaces between its words.
_T1 = r"(?:3d)?t1w?i?(?: ?(?:mp ?rage|f?spgr|flair))?|mp ?rage|f?spgr"
_T2 = r"t2w?i?"
_AGENT = r"ce|gd|gad|gado|gadolinium|km|contrast"
# The first that matches at a place is taken.
_SEQUENCES = {
    "t1ce": rf"(?:{_T1}) ?(?:c|{_AGENT}|post(?! ?op)(?: ?(?:{_AGENT}))?)"
    rf"|(?:post )?(?:ce )?(?:{_AGENT}) ?(?:{_T1})|ct1|ce gd",
    "t1": rf"(?:{_T1}) ?(?:n|native|pre(?! ?op)|(?:pre|non?) ?(?:{_AGENT}))"
    rf"|(?:pre|non?) (?:{_AGENT}) (?:{_T1})|{_T1}",
    "flair": rf"(?:{_T2} ?)?flair(?: {_T2})?|t2f",
    "t2star": rf"{_T2} ?starw?",
    "t2": _T2,
    **{name: name for name in ("dwi", "dti", "adc", "swi", "asl")},
}
_SEQUENCE = _whole("|".join(f"(?P<{name}>{pattern})" for name, pattern in _SEQUENCES.items()))
# How a volume was made, which the volumes of one study need not share.
_TECHNIQUE = _whole(
    r"ax|axial|tra|sag|sagittal|cor|coronal|[tf]?se|fs|bravo|mri?|brain|bias|n4|stripped|resampled|iso"
    r"|(?:co)?reg(?:istered)?|(?:to|in) (?:t1c?e?|t2|flair)(?: space)?|(?<!\d)(?:[23]d|\d ?mm)"
)
_BIDS_CONTRAST = re.compile(r"_(ce-(?!no|pre|false)|acq-[a-z0-9]*(gd|gad|post)|acq-ce_)")
_BIDS_DETAIL = re.compile(r"_(acq|ce|rec|run|echo|flip|inv|mt|part|space|desc|res|task|dir)-[a-z0-9]*")
_BIDS_FOLDERS = ("anat", "perf")
# BraTS 2015 gives each volume a number of its own.
_VOLUME_NUMBER = re.compile(r"^(vsd\..*)\.\d+$")
_CHANNEL = re.compile(r"(.*\d)_000(\d)")
_PLACE = "\0"


class VolumeName(NamedTuple):
    """The volumes of one study share a `home`, and the words `before` and `after` their sequence.

    Attributes:
        sequences: Those of the wanted ones that it names. More than one is ambiguous.
    """

    sequences: tuple[str, ...]
    home: Path
    before: tuple[str, ...]
    after: tuple[str, ...] = ()


class SequenceNames:
    """The sequences that are wanted. A known one has synonyms; any other name is taken as it is spelt."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = tuple(names)
        self._by_meaning: dict[str, str] = {}
        for name in names:
            if (first := self._by_meaning.setdefault(_meaning(name), name)) != name:
                raise FibonetError(f"In data.sequences, {first} and {name} are one sequence. Keep one.")
        free = sorted((name for name in names if _meaning(name) not in _SEQUENCES), key=len, reverse=True)
        self._spellings = {name: _spelling(name) for name in free}

    def meant_by(self, text: str) -> str:
        """The wanted sequence that all of `text` names, or ''."""
        return self._by_meaning.get(_meaning(text), "")

    def read(self, file: Path) -> VolumeName:
        # An unpacked archive may have `x_t1.nii/` as a folder around a file of any name.
        named = file.parent if volume_suffix(file.parent.name) else file
        text = _VOLUME_NUMBER.sub(r"\1", stem_of(named).casefold())
        known = self._known_in(text)
        found = []
        for name, spelling in self._spellings.items():
            text, count = spelling.subn(_PLACE, text)
            if count:
                found.append(name)
        # `t1_sub` is no `t1` where it is wanted itself.
        found += [name for name in self._known_in(text) if name in known]
        words = _words(text)
        folder, home = file.parent.name, home_of(file)
        if self.meant_by(folder) or _meaning(folder) in _SEQUENCES or folder in _BIDS_FOLDERS:
            home = file.parent.parent
            if not (found or _SEQUENCE.search(words)) and self.meant_by(folder):
                found = [self.meant_by(folder)]
        before, _, after = _SEQUENCE.sub(_PLACE, words).partition(_PLACE)
        return VolumeName(
            tuple(found), home, tuple(before.split()), tuple(after.replace(_PLACE, " ").split())
        )

    def _known_in(self, text: str) -> list[str]:
        meanings = dict.fromkeys(match.lastgroup for match in _SEQUENCE.finditer(_words(text)))
        return [name for meaning, name in self._by_meaning.items() if meaning in meanings]


def numbered_channel(file: Path) -> tuple[str, int] | None:
    """The case and the channel of a name such as nnU-Net's `case_017_0002`."""
    match = _CHANNEL.fullmatch(stem_of(file))
    return (match[1], int(match[2])) if match else None


def described_channels(folder: Path) -> dict[int, str]:
    """By the `dataset.json` of nnU-Net or the Medical Decathlon, in or above a folder of volumes."""
    for place in (folder, folder.parent):
        # Other tools write files of this name too.
        with suppress(OSError, ValueError, AttributeError, RecursionError):
            content = json.loads((place / "dataset.json").read_bytes())
            channels = content.get("channel_names") or content.get("modality")
            return {int(number): str(name) for number, name in channels.items()}
    return {}


def _meaning(name: str) -> str:
    words = " ".join(re.findall(r"[^\W_]+", name.casefold().replace("*", "star")))
    match = _SEQUENCE.fullmatch(words)
    return str(match.lastgroup) if match else words


def _spelling(name: str) -> re.Pattern[str]:
    if not (words := re.findall(r"[^\W_]+", name)):
        raise FibonetError(f"In data.sequences, {name!r} is no name. Give words of the volumes' names.")
    # Elsewhere in a name, a number is more likely a patient's.
    return re.compile(rf"(?<!\d){name}$") if name.isdigit() else _whole(r"[\W_]+".join(words))


def _words(text: str) -> str:
    """Without those that tell neither the sequence nor the study."""
    if text.startswith("sub-"):
        agent = "gd_" if _BIDS_CONTRAST.search(text) else ""
        entities, _, suffix = _BIDS_DETAIL.sub("", text).rpartition("_")
        # A session may be called `t1` or `post`, so each value is joined to its key.
        text = f"{re.sub(r'(sub|ses)-', r'\1', entities)}_{agent if suffix.startswith('t1') else ''}{suffix}"
    words = " ".join(re.findall(rf"[^\W_]+|{_PLACE}", text.replace("t2*", "t2star")))
    return " ".join(_TECHNIQUE.sub("", words).split())
