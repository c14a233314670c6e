"""Where a folder's labels are: in the table that was given, in the files, in the folders or in a table."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from fibonet.data.manifests.class_names import is_healthy
from fibonet.data.manifests.columns import is_header, path_columns
from fibonet.data.manifests.folders import UnclearLabels, read_layout
from fibonet.data.manifests.joins import joined
from fibonet.data.manifests.keys import Match
from fibonet.data.manifests.label_tables import LabelTable, ScanFiles
from fibonet.data.manifests.manifest import Manifest, Scan, folded, split_of, tidied
from fibonet.data.manifests.table import require_files
from fibonet.data.manifests.words import (
    has_number,
    is_plane_or_sequence,
    is_series,
    mostly,
    says_diagnosis,
    says_person,
    words_of,
)
from fibonet.errors import FibonetError, some
from fibonet.readers.base import UnreadableImage
from fibonet.readers.files import Listing, passed_over
from fibonet.readers.formats import format_of, holds_its_label
from fibonet.tables import Sheet, is_table, read_sheets

_MOST_TABLES = 20
_FEW_CLASSES = 8
# These hold a model's answers, or placeholders for them.
_ANSWERS = re.compile(r"submission|predict", re.IGNORECASE)


@dataclass(frozen=True)
class Labelling:
    """`Source` describes the settings.

    Attributes:
        has_patients: They come from a pattern.
        version: Version 1 looks for no table, and takes `.mat` files for the set only if they are alone.
    """

    root: Path
    listing: Listing
    label_column: str | None
    patient_folders: bool | None
    has_patients: bool
    version: int

    def by_table(self, sheets: Sequence[Sheet]) -> Manifest:
        """The sheets of the one file that the user gave."""
        files = ScanFiles(self.root, self.listing)
        # A single row may match by chance.
        matches = [m for m in map(files.match, sheets) if m and len(m.groups) + len(m.unclear) > 1]
        # Another table may lead from the scans to this one's patients.
        others = [] if any(len(m.files) == len(files.scans) for m in matches) else self._sheets_found()
        links = self._matches(files, [sheet for sheet in others if not sheet.file.samefile(sheets[0].file)])
        matches = [match for match in self._chained(files, matches + links, sheets) if match not in links]
        if tables := self._tables(files, matches):
            return self._one_of(tables).manifest(self.patient_folders)
        sheet = sheets[0]
        if path_columns(sheet.columns):
            require_files(sheet)
        example = f", such as {next(iter(files.scans))}" if files.scans else ""
        raise FibonetError(
            f"No column of {sheet.file} ({some(sheet.columns, 20)}) names a scan or a folder in {self.root}"
            f"{example}. Give the folder of the scans as data.root, and the table as --data.table."
        )

    def by_content(self, with_tables: bool) -> Manifest:
        if not self.label_column and (manifest := self._by_own_labels()):
            return manifest
        tables = self._tables_found() if with_tables else []
        if self.label_column and not tables:
            raise FibonetError(
                f"data.label_column needs a table, and none in {self.root} names its scans. "
                "Give one as --data.table."
            )
        try:
            folders = read_layout(
                self.root, self.listing, self.patient_folders, self.version, self.has_patients
            )
        except FibonetError:
            if not tables:
                raise
            return self._one_of(tables).manifest(self.patient_folders)
        if self.label_column or any(_overrules(table, folders) for table in tables):
            return self._one_of(tables).manifest(self.patient_folders)
        for table in tables:
            folders = _with_table(folders, table)
        return folders

    def _by_own_labels(self) -> Manifest | None:
        """Pictures beside such files are previews and plots, unless they are the healthy class."""
        images = self.listing.images
        own = list(filter(holds_its_label, images))
        if not own or (len(own) < len(images) and not self._outweigh_the_rest(own)):
            return None
        labels = {path: next(filter(is_healthy, path.split("/")[:-1]), "") for path in images}
        others = [path for path in images if not (holds_its_label(path) or labels[path])]
        scans = [
            Scan(path, "" if holds_its_label(path) else labels[path], split=split_of(path))
            for path in images
            if holds_its_label(path) or labels[path]
        ]
        return Manifest(
            self.root, scans, notes=passed_over(others, "beside files that hold their own labels")
        )

    def _outweigh_the_rest(self, own: Sequence[str]) -> bool:
        if self.version == 1 or 5 * len(own) < len(self.listing.images):
            return False
        # Other programs save `.mat` files too.
        for file in (self.root / path for path in own[:3]):
            with suppress(UnreadableImage):
                if (read := format_of(file).read_labelled) and read(file):
                    return len(own) > 1
        return False

    def _sheets_found(self) -> list[Sheet]:
        names = [name for name in self.listing.others if not _ANSWERS.search(PurePosixPath(name).name)]
        paths = sorted(filter(is_table, names), key=lambda path: path.count("/"))[:_MOST_TABLES]
        # Thousands of these are notes on single files.
        loose = [name for name in names if name.casefold().endswith((".txt", ".json"))]
        if len(loose) <= _MOST_TABLES:
            paths += loose
        sheets = []
        for path in paths:
            with suppress(FibonetError):
                sheets += [
                    sheet for sheet in read_sheets(self.root / path, is_header) if len(sheet.columns) > 1
                ]
        return sheets

    def _tables_found(self) -> list[LabelTable]:
        if not (self.listing.images and (sheets := self._sheets_found())):
            return []
        files = ScanFiles(self.root, self.listing)
        return self._tables(files, self._chained(files, self._matches(files, sheets), sheets))

    def _matches(self, files: ScanFiles, sheets: Sequence[Sheet]) -> list[Match]:
        matches = []
        for sheet in sheets:
            # The table may be about something else. Given as data.table, it has its faults named.
            with suppress(FibonetError):
                if (match := files.match(sheet)) and _is_about(match, files):
                    _ = LabelTable(files, [match], self.label_column).roles
                    matches.append(match)
        return matches

    def _chained(self, files: ScanFiles, matches: Sequence[Match], sheets: Sequence[Sheet]) -> list[Match]:
        """A table without labels is joined with those `sheets` that describe its patients."""
        reach = {match.sheet: len(match.files) for match in matches}
        chained, used = [], set()
        for match in matches:
            sheet = match.sheet
            if not any(choice.is_evident for choice in LabelTable(files, [match], self.label_column).choices):
                # Patients' numbers may name some files by chance.
                for other in (one for one in sheets if reach.get(one, 0) <= len(match.files)):
                    if both := joined(sheet, match.key, other):
                        sheet = both
                        used.add(other)
            chained.append(match if sheet is match.sheet else replace(match, sheet=sheet))
        return [match for match in chained if match.sheet not in used]

    def _tables(self, files: ScanFiles, matches: Sequence[Match]) -> list[LabelTable]:
        groups: list[list[Match]] = []
        for match in matches:
            if group := next((group for group in groups if match.continues(group[0])), None):
                group.append(match)
            else:
                groups.append([match])
        tables = []
        for group in groups:
            # A template for answers has the same columns, and one value in them.
            varied = [match for match in group if _varies(match)]
            tables.append(LabelTable(files, varied or group, self.label_column))
        return tables

    def _one_of(self, tables: Sequence[LabelTable]) -> LabelTable:
        useful = [table for table in tables if table.choices] or tables[:1]
        useful = [table for table in useful if any(c.is_evident for c in table.choices)] or useful
        most = max(len(table.paths) for table in useful)
        if len(useful := [table for table in useful if 2 * len(table.paths) > most or not most]) > 1:
            shown = [f"{table.name} ({some(table.choices)})" for table in useful]
            raise UnclearLabels(
                self.root,
                f"{self.root}: the labels could be in {' or in '.join(shown)}. "
                "Choose with --data.table and --data.label_column.",
            )
        return useful[0]


def _is_about(match: Match, files: ScanFiles) -> bool:
    return 2 * len(match.unmatched) < len(match.sheet.lines) or 2 * len(match.files) > len(files.scans)


def _varies(match: Match) -> bool:
    return any(len(set(cells)) > 1 for name, cells in match.sheet.columns.items() if name != match.key)


def _overrules(table: LabelTable, folders: Manifest) -> bool:
    """Whether the table gives the classes. It is an error if the folders plausibly give others."""
    classes = {scan.path: scan.label for scan in folders.scans}
    names = folders.classes
    readings = [table.by_path(choice.labels(table.columns)) for choice in table.choices]
    if not any(len(set(labels.values())) > 1 for labels in readings):
        return len(names) < 2 and bool(table.choices and table.matches[0].unclear)
    if len(names) < 2:
        return True
    covered = {classes[path] for path in table.paths if path in classes}
    are_diagnoses = mostly(says_diagnosis, names)
    is_evident = table.choices[0].is_evident
    has_diagnoses = is_evident and mostly(says_diagnosis, set(readings[0].values()))
    if table.matches[0].way.is_folder and len(table.matches[0].groups) == len(covered) and not are_diagnoses:
        # Each folder has a row: of a patient, or of a class, with its number or its description.
        are_grouped = has_diagnoses and 2 * len(set(readings[0].values())) <= len(names)
        return mostly(has_number, names) or len(names) > _FEW_CLASSES or says_person(table.key) or are_grouped
    # The table may merge classes that are plainly such, as into tumour and healthy.
    agrees = any(
        _follows(labels, classes) and (are_diagnoses or _follows(classes, labels)) for labels in readings
    )
    if agrees or 2 * len(table.paths) < len(classes):
        return False
    are_batches = (is_series(names) and all(map(words_of, names))) or all(map(is_plane_or_sequence, names))
    if not are_diagnoses and (are_batches or has_diagnoses or len(covered) == 1):
        return True
    if is_evident:
        column, values = str(table.choices[0]), sorted(set(readings[0].values()))
        raise UnclearLabels(
            folders.folder,
            f"{folders.folder}: the classes could be the folders ({some(names, 3)}) or the column {column!r} "
            f"of {table.name} ({some(values, 3)}). For the folders, set --data.table none. For the table, "
            f"set --data.label_column {column!r}.",
        )
    return False


def _follows(labels: dict[str, str], classes: dict[str, str]) -> bool:
    """Whether a file's class tells its label, but for a few slips."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for path in labels.keys() & classes.keys():
        counts[classes[path]][folded(labels[path])] += 1
    total = sum(found.total() for found in counts.values())
    return sum(max(found.values()) for found in counts.values()) >= 0.95 * total


def _with_table(folders: Manifest, table: LabelTable) -> Manifest:
    """The classes are the folders', but the table may know the patients and the sites."""
    if table.roles["site"]:
        folders = replace(folders, scans=table.with_sites(folders.scans))
    notes = [*folders.notes]
    if table.choices:
        notes.append(
            f"The classes are the folders. --data.label_column takes them from {table.name}: "
            f"{some(table.choices)}."
        )
    patients, origin = table.patients()
    # A key may be a class's name.
    is_named = table.roles["patient"] != table.key or says_person(table.key)
    if not (is_named and mostly(patients.get, [scan.path for scan in folders.scans])):
        return replace(folders, notes=notes)
    if folders.patients_from and not (folders.patients_guessed and len(patients) >= len(folders.scans)):
        return replace(folders, notes=notes)
    scans = [replace(scan, patient=patients.get(scan.path, "")) for scan in folders.scans]
    return replace(folders, scans=tidied(scans), notes=notes, patients_from=origin, patients_guessed=False)
