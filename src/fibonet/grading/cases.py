"""Cases with their eight features and grades, from BraTS folders or from tables."""

import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fibonet.data.grouping.fingerprints import content_digest
from fibonet.data.grouping.similarity import joined_by, numbered
from fibonet.data.manifests.manifest import folded
from fibonet.data.manifests.sites import filled_by_patient, site_column, sites_by_pattern, tidy_sites
from fibonet.errors import FibonetError, some
from fibonet.grading.conventions import CONVENTIONS, ConventionKey, convention_named
from fibonet.grading.descriptors import COLUMNS, describe_cases
from fibonet.grading.folders import find_cases, grade_named
from fibonet.readers.archives import is_archive, unpacked
from fibonet.readers.files import list_files
from fibonet.readers.formats import volume_suffix
from fibonet.readers.volume_names import patient_of
from fibonet.tables import Table, header_key, read_table, read_text, write_table

log = logging.getLogger(__name__)

_CASE = {
    "case": {"caseid", "id", "name", "subject", "subjectid", "bratsid", "brats18id", "brats19id", "brats20id"}
}
_GRADE = {"grade": {"label", "class", "tumourgrade", "tumorgrade"}}
_NECROSIS, _NON_ENHANCING = slice(0, 2), slice(4, 6)
_PATIENT = {"patient": {"patientid"}}
_HEADER_LETTERS = 20_000


@dataclass(frozen=True)
class Cases:
    """A grade is '' where it is not known.

    Attributes:
        convention: Of the label volumes; None for a table.
        site_of: By name, for the cases whose site is known.
    """

    names: list[str]
    features: NDArray[np.float64]
    grades: list[str]
    patients: list[str]
    convention: ConventionKey | None = None
    site_of: dict[str, str] = field(default_factory=dict)

    @cached_property
    def sites(self) -> list[str]:
        return filled_by_patient(
            tidy_sites([self.site_of.get(name, "") for name in self.names]), self.patients
        )

    def with_sites(self, pattern: str | None) -> Cases:
        """The pattern's sites take the place of a table's."""
        if not pattern:
            return self
        return replace(
            self, site_of=dict(zip(self.names, sites_by_pattern(self.names, pattern), strict=True))
        )

    @cached_property
    def three_regions(self) -> NDArray[np.float64]:
        """The features with non-enhancing tumour counted as necrosis, as in BraTS from 2017."""
        merged = self.features.copy()
        merged[:, _NECROSIS] += merged[:, _NON_ENHANCING]
        merged[:, _NON_ENHANCING] = 0
        return merged

    @cached_property
    def digests(self) -> list[str]:
        """They match across BraTS's years, and after a spreadsheet has rounded the features a little."""
        return [
            content_digest(" ".join(f"{value:.6g}" for value in row).encode()).hex()
            for row in self.three_regions
        ]

    @cached_property
    def has_four_regions(self) -> bool:
        return bool(self.features[:, _NON_ENHANCING].any())

    @cached_property
    def groups(self) -> list[int]:
        """A patient's visits, and copies of a case under other names."""
        return numbered(joined_by(numbered(self.patients), np.arange(len(self.names)), self.digests)).tolist()

    def only(self, rows: Sequence[int]) -> Cases:
        names, grades, patients = (
            [column[row] for row in rows] for column in (self.names, self.grades, self.patients)
        )
        site_of = {self.names[row]: self.sites[row] for row in rows}
        return Cases(names, self.features[list(rows)], grades, patients, self.convention, site_of)

    def save(self, file: Path) -> None:
        """`site` and `grade` are the last columns, where any is known."""
        header = ["case", *COLUMNS]
        rows = [[name, *features] for name, features in zip(self.names, self.features.tolist(), strict=True)]
        for name, cells in (("site", self.sites), ("grade", self.grades)):
            if any(cells):
                header.append(name)
                rows = [[*row, cell] for row, cell in zip(rows, cells, strict=True)]
        write_table(file, header, rows)


def load_cases(root: Path, labels: int | str | None = None, grades: Path | None = None) -> Cases:
    """A table of `grades` wins over `name_mapping.csv`, which wins over the folders."""
    asked = None if labels is None else convention_named(labels)
    root = unpacked(root) if is_archive(root) else root
    # Read first, so that its faults show before the volumes are read.
    given, sites = _read_grades(grades) if grades else ({}, {})
    users = given
    if table := root if root.is_file() and not volume_suffix(root.name) else find_features(root):
        cases = _read_features(table)
    else:
        found = find_cases(root)
        names = [case.name for case in found]
        _require_distinct(names, root)
        for mapping in _name_mappings(root):
            their_grades, their_sites = _read_grades(mapping)
            given, sites = their_grades | given, their_sites | sites
        features, convention = describe_cases(found, asked)
        log.info("Labels were read as %s.", CONVENTIONS[convention].description)
        cases = Cases(
            names, features, [case.grade for case in found], _patients(names, [""] * len(names)), convention
        )
    if grades and not any(folded(name) in users for name in cases.names):
        raise FibonetError(
            f"{grades} names none of the cases, such as {cases.names[0]}. Write them as in {root}."
        )
    if unused := sorted(users.keys() - set(map(folded, cases.names))):
        log.info("%s grades %d cases that are not here: %s.", grades, len(unused), some(unused, 3))
    return replace(
        cases,
        grades=[given.get(folded(n), grade) for n, grade in zip(cases.names, cases.grades, strict=True)],
        site_of=cases.site_of | {name: sites[folded(name)] for name in cases.names if folded(name) in sites},
    )


def find_features(root: Path) -> Path | None:
    """The table of features that `root` is, or that it holds in place of scans."""
    root = unpacked(root) if is_archive(root) else root
    files = sorted(root.iterdir()) if root.is_dir() else [root]
    tables = list(filter(_has_features, files))
    if not tables or (root.is_dir() and list_files(root).images):
        return None
    if len(tables) > 1:
        raise FibonetError(
            f"{root} has several tables of features: {some(t.name for t in tables)}. Give one."
        )
    return tables[0]


def _has_features(file: Path) -> bool:
    if file.suffix.casefold() not in (".csv", ".tsv") or file.name.startswith("."):
        return False
    # A table that cannot be read has its fault named by whatever needs it.
    with suppress(FibonetError, OSError):
        opening = header_key(read_text(file)[:_HEADER_LETTERS])
        return all(header_key(name) in opening for name in COLUMNS)
    return False


def _name_mappings(root: Path) -> list[Path]:
    """Beside the cases, or beside HGG/ and LGG/."""
    files = (*root.glob("*.[cC][sS][vV]"), *root.glob("*/*.[cC][sS][vV]"))
    return sorted(file for file in files if file.name.casefold() == "name_mapping.csv")


def _read_features(file: Path) -> Cases:
    columns = _CASE | {
        name: {header_key(name), header_key(name).replace("edema", "oedema")} for name in COLUMNS
    }
    table = read_table(file, columns | _GRADE | _PATIENT, required=list(columns))
    features = np.empty((len(table.rows), len(COLUMNS)))
    for number, (line, row) in enumerate(table.rows.items()):
        try:
            # A spreadsheet that separates by semicolons writes decimal commas.
            features[number] = [
                float(row[name].replace(",", ".") if table.separator != "," else row[name])
                for name in COLUMNS
            ]
            if not (np.abs(features[number]) < 1e30).all():
                raise ValueError
        except ValueError as error:
            raise FibonetError(
                f"{file}, line {line}: a feature of {row['case']} is not a number. Correct it."
            ) from error
    rows = list(table.rows.values())
    names = [row["case"] for row in rows]
    _require_distinct(names, file)
    patients, sites = _patients(names, [row.get("patient", "") for row in rows]), _site_cells(table)
    site_of = {table.rows[line]["case"]: site for line, site in sites.items()}
    return Cases(names, features, [_grade(row.get("grade", "")) for row in rows], patients, None, site_of)


def _patients(names: Sequence[str], cells: Sequence[str]) -> list[str]:
    """By a table's cell, or else by the case's name. Each patient keeps the first of the user's spellings."""
    spellings: dict[str, str] = {}
    patients = []
    for name, cell in zip(names, cells, strict=True):
        patient = cell or patient_of(name)
        if not cell and (start := name[: len(patient)]).casefold() == patient:
            patient = start
        patients.append(spellings.setdefault(folded(patient), patient))
    return patients


def _site_cells(table: Table) -> dict[int, str]:
    """By line, those that name a site."""
    column = site_column({name: list(cells.values()) for name, cells in table.others.items()})
    return {line: cell for line, cell in table.others[column].items() if cell} if column else {}


def _read_grades(file: Path) -> tuple[dict[str, str], dict[str, str]]:
    """Grades and sites, by folded name. BraTS's table has a column of names for each year; each counts."""
    table = read_table(file, _GRADE | _CASE, required=["grade"], blank_ok=True)
    years = [cells for name, cells in table.others.items() if header_key(name).endswith("subjectid")]
    if "case" not in next(iter(table.rows.values())) and not years:
        raise FibonetError(f"{file} needs a header row with the columns case and grade.")
    grades: dict[str, str] = {}
    sites, site_cells = {}, _site_cells(table)
    for line, row in table.rows.items():
        names = {folded(cell) for cell in (row.get("case", ""), *(cells[line] for cells in years))}
        for name in names - {"", "na"}:
            if (grade := _grade(row["grade"])) and grades.setdefault(name, grade) != grade:
                raise FibonetError(f"{file}, line {line}: {name} has two grades. Keep one.")
            if line in site_cells:
                sites[name] = site_cells[line]
    return grades, sites


def _grade(cell: str) -> str:
    return (
        "" if folded(cell) in ("na", "n/a", "nan", "-", "?", "unknown") else grade_named(cell) or cell.upper()
    )


def _require_distinct(names: Sequence[str], where: Path) -> None:
    if repeated := [name for name, count in Counter(map(folded, names)).items() if count > 1]:
        raise FibonetError(
            f"{where} has more than one case named {some(repeated, 3)}. Keep one, or rename them."
        )
