"""Tables that name scans or patients in any way, joined to the files of a folder."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path, PurePosixPath

from fibonet.data.manifests.columns import (
    LabelColumns,
    column_for,
    describe_choices,
    label_choices,
    unused_columns_notes,
)
from fibonet.data.manifests.folders import UnclearLabels
from fibonet.data.manifests.ids import are_ids, given, spelt_alike
from fibonet.data.manifests.keys import FileIndex, Match
from fibonet.data.manifests.manifest import Manifest, Scan, folded, split_mentioned, split_of, tidied
from fibonet.data.manifests.mask_search import find_masks, paired
from fibonet.data.manifests.masks import unused_masks_notes
from fibonet.data.manifests.repeats import without_repeats
from fibonet.data.manifests.sites import site_column, tidy_sites
from fibonet.data.manifests.table import parse_split, relative
from fibonet.data.manifests.words import says_diagnosis, says_person
from fibonet.data.preprocessing import VERSION
from fibonet.errors import FibonetError, some
from fibonet.readers.files import Listing, passed_over
from fibonet.readers.formats import volume_suffix
from fibonet.readers.volume_names import home_of, is_mask, subject_of
from fibonet.tables import Sheet


class ScanFiles:
    """A folder's scans with their masks, before they have labels."""

    def __init__(self, root: Path, listing: Listing) -> None:
        self.root = root
        masks = find_masks(root, listing.images, VERSION)
        self.volume_masks = {p for p in listing.images if volume_suffix(p) and is_mask(PurePosixPath(p))}
        scans = [
            Scan(path, "") for path in listing.images if path not in masks and path not in self.volume_masks
        ]
        scans = paired(scans, masks, VERSION)
        kept, self.notes = without_repeats(root, scans, listed=True)
        self.notes += unused_masks_notes(masks, scans)
        self.scans = {scan.path: scan for scan in kept}
        self.names = {posixpath.basename(path) for path in listing.images}
        self._index = FileIndex(list(self.scans), self.names - set(map(posixpath.basename, self.scans)))

    def match(self, sheet: Sheet) -> Match | None:
        home = sheet.file.parent
        folders = home.relative_to(self.root).parts if home.is_relative_to(self.root) else ()
        match = self._index.match(sheet, folders)
        if match and not match.unclear and len(match.files) < len(self.scans):
            # A header that names a scan is a row.
            header = Sheet(sheet.file, {"path": [match.key]}, [0], 0)
            if (named := self._index.match(header, folders)) and named.way == match.way:
                return self._index.match(sheet.with_header_as_row(), folders)
        return match


@dataclass(frozen=True)
class LabelTable:
    """One table, or several that continue each other, as `train.csv` and `test.csv` are."""

    files: ScanFiles
    matches: Sequence[Match]
    wanted: str | None

    @property
    def file(self) -> Path:
        return self.matches[0].sheet.file

    @property
    def name(self) -> str:
        files = (file for match in self.matches for file in (match.sheet.file, *match.sheet.joined))
        return some(dict.fromkeys(file.name for file in files), 3)

    @property
    def key(self) -> str:
        return self.matches[0].key

    @property
    def is_of_patients(self) -> bool:
        return self.matches[0].way.is_folder or self.matches[0].way.is_partial or says_person(self.key)

    @cached_property
    def paths(self) -> set[str]:
        return set().union(*(match.files for match in self.matches))

    @cached_property
    def columns(self) -> dict[str, list[str]]:
        """Of the rows that name a scan."""
        names = dict.fromkeys(name for match in self.matches for name in match.sheet.columns)
        columns: dict[str, list[str]] = {name: [] for name in names}
        for match, name in product(self.matches, names):
            cells = match.sheet.columns.get(name)
            columns[name] += [cells[row] if cells else "" for row in match.rows]
        return columns

    @cached_property
    def roles(self) -> dict[str, str | None]:
        others = {name: cells for name, cells in self.columns.items() if name != self.key}
        roles = {role: column_for(role, others, self.file) for role in ("patient", "split", "mask")}
        # A `mask` of 0 and 1 says whether there is a tumour.
        if all(cell.isdecimal() for cell in others.get(roles["mask"] or "", ())):
            roles["mask"] = None
        roles["site"] = site_column(others)
        return roles | {"patient": roles["patient"] or (self.key if self.is_of_patients else None)}

    @cached_property
    def choices(self) -> list[LabelColumns]:
        choices = label_choices(self.columns, [self.key, *self.roles.values()], self.wanted)
        # A patient has many facts worth learning. A file's other columns mostly describe the file.
        likely = [choice for choice in choices if choice.is_evident or says_diagnosis(str(choice))]
        return likely if any(choice.is_evident for choice in likely) and not self.is_of_patients else choices

    def cells(self, values: Sequence[str]) -> Iterator[tuple[Match, list[str], dict[str, int]]]:
        """`values` run along `columns`. Yields files with the values of their rows, and a row for each."""
        start = 0
        for match in self.matches:
            by_row = dict(zip(match.rows, values[start:], strict=False))
            start += len(match.rows)
            for rows, paths in match.groups:
                yield match, paths, {by_row[row]: row for row in rows if by_row[row]}

    def by_path(self, values: Sequence[str]) -> dict[str, str]:
        """Each file's first value."""
        return {path: next(iter(found)) for _, paths, found in self.cells(values) if found for path in paths}

    def patients(self) -> tuple[dict[str, str], str]:
        """By path, and where they come from."""
        if not (column := self.roles["patient"]):
            return {}, ""
        patients = self.by_path(spelt_alike(list(map(given, self.columns[column]))))
        return patients, f"the column {column!r} of {self.name}" if patients else ""

    def with_sites(self, scans: Sequence[Scan]) -> list[Scan]:
        """A scan gets none if its rows name several, as those of a patient's visits may."""
        if not (column := self.roles["site"]):
            return list(scans)
        cells = self.cells(tidy_sites(self.columns[column]))
        sites = {path: min(found) for _, paths, found in cells if len(found) == 1 for path in paths}
        return [replace(scan, site=sites.get(scan.path, "")) for scan in scans]

    def manifest(self, patient_folders: bool | None) -> Manifest:
        root, scans = self.files.root, self.files.scans
        self._require_clear()
        labels, splits, masks = self._labels(), self._splits(), self._masks()
        patients, origin = self.patients()
        is_guessed = False
        if not patients and patient_folders is not False:
            patients = _folder_patients(list(labels), bool(patient_folders))
            origin, is_guessed = (
                "the folder names" if patients else "",
                bool(patients) and not patient_folders,
            )
        labelled = [
            Scan(path, label, patients.get(path, ""), splits.get(path, ""), masks.get(path, scans[path].mask))
            for path, label in labels.items()
        ]
        labelled = self.with_sites(labelled)
        if any(scan.split for scan in labelled):
            labelled = [replace(scan, split=scan.split or "train") for scan in labelled]
        notes = self._left_out(labels, set(masks.values())) + self.files.notes
        notes += unused_columns_notes(
            self.columns, [self.key, *self.roles.values(), *self.choices[0].names], self.name
        )
        labelled += _volume_masks(labelled, self.files.volume_masks)
        return Manifest(
            root,
            tidied(labelled),
            notes=notes,
            patients_from=origin,
            patients_guessed=is_guessed,
            labels_from=f"{str(self.choices[0])!r} in {self.name}, matched by {self.key!r}",
        )

    def _require_clear(self) -> None:
        for match in self.matches:
            for row, paths in match.unclear.items():
                cell = match.sheet.columns[match.key][row]
                raise UnclearLabels(
                    self.files.root,
                    f"{match.sheet.file}, line {match.sheet.lines[row]}: {cell} could be "
                    f"{' or '.join(paths)}. Write its path, or give the folder that the table is about as "
                    "data.root, and the table as --data.table.",
                )
        if len(self.choices) != 1:
            rows = f"Each row of {self.name} is a patient. " if self.is_of_patients else ""
            message = describe_choices(self.file, self.columns, self.choices, self.wanted)
            raise UnclearLabels(self.files.root, rows + message)

    def _labels(self) -> dict[str, str]:
        labels: dict[str, str] = {}
        for match, paths, found in self.cells(self.choices[0].labels(self.columns)):
            for label, row in found.items():
                for path in paths:
                    if folded(other := labels.setdefault(path, label)) != folded(label):
                        raise FibonetError(
                            f"{match.sheet.file}, line {match.sheet.lines[row]}: {path} is listed twice, as "
                            f"{other} and as {label}. Keep one row, or choose one table with --data.table."
                        )
        if not labels:
            raise FibonetError(f"{self.file} has no label for any scan. Choose another --data.label_column.")
        return labels

    def _splits(self) -> dict[str, str]:
        """By a column; else by the folders; else by the names of several tables."""
        if column := self.roles["split"]:
            return {
                path: parse_split(cell, match.sheet.file, match.sheet.lines[row])
                for match, paths, found in self.cells(self.columns[column])
                for cell, row in found.items()
                for path in paths
            }
        folders = {path: posixpath.dirname(path) for path in self.paths}
        parts = {
            folder: split_of(f"{folder}/") or next(filter(None, map(split_mentioned, folder.split("/"))), "")
            for folder in set(folders.values())
        }
        if len(set(parts.values())) > 1:
            return {path: parts[folder] for path, folder in folders.items()}
        named = [(split_mentioned(match.sheet.file.stem), match.files) for match in self.matches]
        splits = {path: split for split, paths in named if split for path in paths}
        return splits if len(set(splits.values())) > 1 else {}

    def _masks(self) -> dict[str, str]:
        """From the table's folder or the root. A path that leads nowhere leaves a mask found by name."""
        root = self.files.root
        masks: dict[str, str] = {}
        column = self.roles["mask"]
        for match, paths, found in self.cells(list(map(given, self.columns[column]))) if column else ():
            for cell in found:
                files = (
                    home.absolute() / cell.replace("\\", "/") for home in (match.sheet.file.parent, root)
                )
                if file := next((file for file in files if file.is_file()), None):
                    masks |= dict.fromkeys(paths, relative(str(file), root.absolute()))
        return masks

    def _left_out(self, labels: dict[str, str], masks: set[str]) -> list[str]:
        blank = sorted(self.paths.difference(labels))
        whose = ""
        if blank and (patients := set(map(self.patients()[0].get, blank)) - {None}):
            whose = f"of {len(patients)} patient(s) "
        notes = passed_over(blank, f"{whose}without a label in {self.name}")
        unlisted = [path for path in self.files.scans if path not in self.paths and path not in masks]
        notes += passed_over(unlisted, f"that have no row in {self.name}")
        cells = [match.sheet.columns[match.key][row] for match in self.matches for row in match.unmatched]
        # The rows of masks and of repeats have a file.
        if lost := [c for c in cells if posixpath.basename(c.replace("\\", "/")) not in self.files.names]:
            notes.append(f"{len(lost)} row(s) of {self.name} name no scan here: {some(map(repr, lost), 3)}.")
        return notes


def _folder_patients(paths: Sequence[str], certain: bool) -> dict[str, str]:
    """The highest level of folders whose names are ids."""
    folders = {path: path.split("/")[:-1] for path in paths}
    for level in range(min(map(len, folders.values()))):
        names = {parts[level] for parts in folders.values()}
        if are_ids(names):
            return {path: parts[level] for path, parts in folders.items()}
    return {path: parts[-1] for path, parts in folders.items() if parts} if certain else {}


def _volume_masks(scans: Sequence[Scan], masks: set[str]) -> list[Scan]:
    """Each takes the row of its subject's scan, as slicing pairs a volume with a mask of the same row."""
    by_subject, by_home = defaultdict(list), defaultdict(list)
    for scan in scans if masks else ():
        file = PurePosixPath(scan.path)
        by_subject[subject_of(file)].append(scan)
        by_home[home_of(file)].append(scan)
    rows = []
    for mask in sorted(masks):
        file = PurePosixPath(mask)
        for owners in (by_subject[subject_of(file)], by_home[home_of(file)]):
            if owners and all((s.label, s.patient) == (owners[0].label, owners[0].patient) for s in owners):
                rows.append(replace(owners[0], path=mask, mask=""))
                break
    return rows
