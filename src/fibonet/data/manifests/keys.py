"""Which files each row of a table is about. The key column is the one whose cells name the most of them."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

from fibonet.data.manifests.ids import id_key, is_blank
from fibonet.data.manifests.manifest import folded, split_mentioned
from fibonet.data.manifests.words import is_plane_or_sequence, says_diagnosis, says_key, says_original
from fibonet.errors import FibonetError
from fibonet.readers.formats import format_named, volume_suffix
from fibonet.tables import UNNAMED, Sheet

_COLUMNS_TRIED = 2
_MOST_PIECES = 4
# No folder can have this name.
_ORIGINALS = "/originals"


class Way(NamedTuple):
    """How a cell names a file or a folder: by its `whole` name or `start`, or by a `code` or `number`."""

    is_folder: bool
    part: str

    @property
    def is_partial(self) -> bool:
        """Many names may hold one patient's id."""
        return self.part in ("start", "code")

    def key(self, name: str) -> str:
        """A code is equal for `TCGA-CS-041` and `tcga_cs_0041`."""
        if self.part == "code":
            return " ".join(map(id_key, re.findall(r"\d+|[^\W\d_]+", name)))
        return id_key(name)


_WAYS = [Way(is_folder, part) for part in ("whole", "start", "code", "number") for is_folder in (False, True)]


class Place(NamedTuple):
    """A file or folder, and how it spells the id that it is found by."""

    path: str
    spelling: str


@dataclass(eq=False)
class Places:
    """Those of one id. Each narrowing is worked out once, as `1.png` may lie in thousands of folders."""

    items: list[Place] = field(default_factory=list)

    @cached_property
    def by_spelling(self) -> dict[str, Places]:
        return self._grouped(lambda place: {place.spelling})

    @cached_property
    def by_folder(self) -> dict[str, Places]:
        """A folder such as `Training` also goes by its part."""
        return self._grouped(
            lambda place: {key for name in place.path.split("/")[:-1] for key in _folder_keys(name)}
        )

    @cached_property
    def highest(self) -> Places:
        """A patient's folder, rather than a series of the same number within another's."""
        by_depth = self._grouped(lambda place: {f"{place.path.count('/'):04}"})
        return by_depth[min(by_depth)]

    @cached_property
    def is_one(self) -> bool:
        """Whether they are one scan or patient, at most in several sequences or formats."""
        homes = {
            (spelling, *(name for name in path.split("/")[:-1] if not is_plane_or_sequence(name)))
            for path, spelling in self.items
        }
        return len(homes) == 1

    def _grouped(self, keys: Callable[[Place], set[str]]) -> dict[str, Places]:
        groups: dict[str, Places] = defaultdict(Places)
        for place in self.items:
            for key in keys(place):
                groups[key].items.append(place)
        return {key: self if len(found.items) == len(self.items) else found for key, found in groups.items()}


@dataclass(eq=False)
class Match:
    """A table's rows, joined to files.

    Attributes:
        groups: Rows that name the same files, and those files.
        unmatched: Rows that name none.
        unclear: Rows that name several things, with two of those.
    """

    sheet: Sheet
    key: str
    way: Way
    groups: list[tuple[list[int], list[str]]] = field(default_factory=list)
    unmatched: list[int] = field(default_factory=list)
    unclear: dict[int, list[str]] = field(default_factory=dict)

    @cached_property
    def rows(self) -> list[int]:
        return sorted(row for rows, _ in self.groups for row in rows)

    @cached_property
    def files(self) -> set[str]:
        return {path for _, paths in self.groups for path in paths}

    def continues(self, other: Match) -> bool:
        """As `test.csv` does `train.csv`. One of them may lack the column of a class."""
        ours, theirs = self.sheet.columns.keys(), other.sheet.columns.keys()
        are_parts = len(ours & theirs) > 1 and self.files.isdisjoint(other.files)
        return self.key == other.key and (ours == theirs or are_parts)

    def contradicts(self, other: Match) -> bool:
        ours = {row: paths for rows, paths in self.groups for row in rows}
        return any(ours.get(rows[0], paths) != paths for rows, paths in other.groups)

    @property
    def weight(self) -> float:
        """A column of row numbers can match as many files as the true key does."""
        trust = 0.5 if self.key.startswith(UNNAMED) else 1.5 if says_key(self.key) else 1
        return (len(self.groups) + len(self.unclear) / len(self.sheet.lines)) * trust


class FileIndex:
    """The scans of a folder, by each way of naming them. Files with the `other_names` are no scans."""

    def __init__(self, paths: Sequence[str], other_names: Set[str]) -> None:
        self.paths = paths
        self._other_names = other_names
        self._files_in: dict[str, list[str]] = defaultdict(list)
        for path in paths:
            folder = path
            while folder := posixpath.dirname(folder):
                self._files_in[folder].append(path)
        self._places = cache(self._index)

    def match(self, sheet: Sheet, home: Sequence[str]) -> Match | None:
        """`home` are the folders that the table lies in. None if no column names any scan."""
        ids = {
            name: {id_key(_stem(_parts(cell)[-1])) for cell in set(cells) if not is_blank(cell)}
            for name, cells in sheet.columns.items()
        }
        folders = self._places(Way(True, "whole")).keys()
        hints = [name for name in ids if ids[name] and len(ids[name] & folders) >= 0.9 * len(ids[name])]
        hints.sort(key=lambda name: -len(ids[name]))
        matches: list[Match] = []
        for way in _WAYS:
            # Any column of numbers would find some in the names.
            names = [n for i, n in enumerate(ids) if way.part != "number" or not i or says_key(n)]
            hits = {name: len(self._places(way).keys() & map(way.key, ids[name])) for name in names}
            for name in sorted(filter(hits.__getitem__, hits), key=lambda n: -hits[n])[:_COLUMNS_TRIED]:
                matches.append(self._join(Match(sheet, name, way), [h for h in hints if h != name], home))
            if any(len(match.files) == len(self.paths) == len(match.groups) for match in matches):
                break
        matches.sort(key=lambda match: (-match.weight, -len(match.files)))
        if not matches or not matches[0].weight:
            return None
        best = matches[0]
        for rival in matches[1:]:
            if (rival.weight, rival.way) == (best.weight, best.way) and best.contradicts(rival):
                raise FibonetError(
                    f"{sheet.file}: {best.key!r} and {rival.key!r} could each name the scans. Remove one."
                )
        return best

    def _join(self, match: Match, hints: Sequence[str], home: Sequence[str]) -> Match:
        sheet, way = match.sheet, match.way
        around = [*map(id_key, home), split_mentioned(sheet.file.stem)]
        are_foreign = self._are_foreign(sheet.columns[match.key])
        named: dict[tuple[Places, tuple[int, bool]], list[int]] = defaultdict(list)
        for row, cell in enumerate(sheet.columns[match.key]):
            *folders, name = _parts(cell)
            is_void = is_blank(cell) or name in self._other_names or (name != _stem(name) and way != _WAYS[0])
            name = _stem(name)
            places = None if is_void else self._places(way).get(way.key(name))
            if places and folders and not are_foreign:
                places = _at(places, folders)
            if not places:
                match.unmatched.append(row)
                continue
            if len(places.items) > 1:
                places = places.highest if way.is_folder else places
                places = places.by_spelling.get(folded(name), places)
                for folder in (*around, *(id_key(sheet.columns[hint][row]) for hint in hints), _ORIGINALS):
                    if not places.is_one and (not way.is_partial or folder in around):
                        places = places.by_folder.get(folder, places)
                if not (len(places.by_spelling) == 1 if way.is_partial else places.is_one):
                    match.unclear[row] = [place.path for place in places.items[:2]]
                    continue
            # `P1_2` is closer to `P1_2_t1.png` than `P1` is, and `007` is closer to its folder than `7`.
            named[places, (len(id_key(name)), places.items[0].spelling == folded(name))].append(row)

        closest: dict[str, tuple[int, bool]] = {}
        for places, closeness in named:
            for path in self._files(places, way):
                closest[path] = max(closeness, closest.get(path, closeness))
        for (places, closeness), rows in named.items():
            if paths := [path for path in self._files(places, way) if closest[path] == closeness]:
                match.groups.append((rows, paths))
            else:
                match.unmatched += rows
        return match

    def _are_foreign(self, cells: Sequence[str]) -> bool:
        """Whether all lie in one folder that is not here, as where a labelling tool kept its uploads."""
        homes = {tuple(_parts(cell)[:-1]) for cell in cells}
        if len(homes) != 1 or not (home := homes.pop()) or any(map(split_mentioned, home[-2:])):
            return False
        return id_key(home[-1]) not in self._places(Way(True, "whole")) and not says_diagnosis(home[-1])

    def _files(self, places: Places, way: Way) -> Iterator[str]:
        for place in places.items:
            yield from self._files_in[place.path] if way.is_folder else [place.path]

    def _index(self, way: Way) -> dict[str, Places]:
        index: dict[str, Places] = defaultdict(Places)
        for path in self._files_in if way.is_folder else self.paths:
            name = folded(_stem(posixpath.basename(path)))
            if way.part == "number":
                # The last of several numbers is a folder's id, as in `BraTS2021_00005`, but a file's slice.
                numbers = re.findall(r"\d+", name)
                is_id = (way.is_folder or len(numbers) == 1) and not is_plane_or_sequence(name)
                ids = dict.fromkeys(numbers[-1:] if is_id else [], name)
            elif way.part == "code":
                ids = {code: code for code in _codes(name)}
            else:
                gaps = re.finditer(r"(?<=[^\W_])[\W_]", name) if way.part == "start" else ()
                ids = {start: start for start in (name, *(name[: gap.start()] for gap in gaps))}
            for found, spelling in ids.items():
                index[way.key(found)].items.append(Place(path, spelling))
        return dict(index)


def _at(places: Places, folders: Sequence[str]) -> Places | None:
    """Those in the cell's own folders. Its further ones may be of another machine, as `/kaggle/input` is."""
    if len(places.items) == 1:
        parent = posixpath.basename(posixpath.dirname(places.items[0].path))
        return places if not parent or id_key(parent) == id_key(folders[-1]) else None
    found = places.by_folder.get(id_key(folders[-1]))
    for folder in reversed(folders[:-1]):
        if found and len(found.items) > 1:
            found = found.by_folder.get(id_key(folder), found)
    return found


@lru_cache(4096)
def _folder_keys(name: str) -> set[str]:
    return {id_key(name), split_mentioned(name), _ORIGINALS if says_original(name) else ""} - {""}


def _codes(name: str) -> Iterator[str]:
    """The stretches from a word to a number, as `p01` and `p01_3` are of `scan_p01_3`."""
    pieces = list(re.finditer(r"[^\W_]+", name))
    for place, first in enumerate(pieces):
        for last in pieces[place : place + _MOST_PIECES] if first[0][0].isalpha() else ():
            code = name[first.start() : last.end()]
            if code[-1].isdecimal() and not is_plane_or_sequence(code):
                yield code


def _parts(cell: str) -> list[str]:
    return [part for part in re.split(r"[/\\]", cell) if part not in ("", ".", "..")] or [""]


def _stem(name: str) -> str:
    """Without a scan's suffix, as a table may have been written before the files were converted."""
    if suffix := volume_suffix(name):
        return name[: -len(suffix)]
    return name.rpartition(".")[0] if format_named(name) else name
