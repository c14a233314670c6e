"""Cases with their eight features and grades, from BraTS folders or from tables."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fibonet.data.grouping.fingerprints import content_digest
from fibonet.data.grouping.similarity import joined_by, numbered
from fibonet.data.manifests.manifest import folded
from fibonet.errors import FibonetError, some
from fibonet.grading.conventions import CONVENTIONS, ConventionKey, convention_named
from fibonet.grading.descriptors import COLUMNS, describe_cases
from fibonet.grading.folders import find_cases, grade_named
from fibonet.readers.archives import is_archive, unpacked
from fibonet.readers.formats import volume_suffix
from fibonet.readers.volume_names import patient_of
from fibonet.tables import header_key, read_table, write_table

log = logging.getLogger(__name__)

_CASE = {
    "case": {"caseid", "id", "name", "subject", "subjectid", "bratsid", "brats18id", "brats19id", "brats20id"}
}
_GRADE = {"grade": {"label", "class", "tumourgrade", "tumorgrade"}}
_NECROSIS, _NON_ENHANCING = slice(0, 2), slice(4, 6)
_PATIENT = {"patient": {"patientid"}}


@dataclass(frozen=True)
class Cases:
    """A grade is '' where it is not known. `convention` is that of the label volumes; None for a table."""

    names: list[str]
    features: NDArray[np.float64]
    grades: list[str]
    patients: list[str]
    convention: ConventionKey | None = None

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
        return Cases(names, self.features[list(rows)], grades, patients, self.convention)

    def save(self, file: Path) -> None:
        """`grade` is the last column, where any is known."""
        header = ["case", *COLUMNS]
        rows = [[name, *features] for name, features in zip(self.names, self.features.tolist(), strict=True)]
        if any(self.grades):
            header.append("grade")
            rows = [[*row, grade] for row, grade in zip(rows, self.grades, strict=True)]
        write_table(file, header, rows)


def load_cases(root: Path, labels: int | str | None = None, grades: Path | None = None) -> Cases:
    """A table of `grades` wins over `name_mapping.csv`, which wins over the folders."""
    asked = None if labels is None else convention_named(labels)
    root = unpacked(root) if is_archive(root) else root
    # Read first, so that its faults show before the volumes are read.
    given = users = _read_grades(grades) if grades else {}
    if root.is_file() and not volume_suffix(root.name):
        cases = _read_features(root)
    else:
        found = find_cases(root)
        names = [case.name for case in found]
        _require_distinct(names, root)
        for mapping in _name_mappings(root):
            given = _read_grades(mapping) | given
        features, convention = describe_cases(found, asked)
        log.info("Labels were read as %s.", CONVENTIONS[convention].description)
        cases = Cases(
            names, features, [case.grade for case in found], list(map(patient_of, names)), convention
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
    )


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
    patients = [folded(row.get("patient", "")) or patient_of(row["case"]) for row in rows]
    return Cases(names, features, [_grade(row.get("grade", "")) for row in rows], patients)


def _read_grades(file: Path) -> dict[str, str]:
    """By folded name. BraTS's own table has a column of names for each year, and each counts."""
    table = read_table(file, _GRADE | _CASE, required=["grade"], blank_ok=True)
    years = [cells for name, cells in table.others.items() if header_key(name).endswith("subjectid")]
    if "case" not in next(iter(table.rows.values())) and not years:
        raise FibonetError(f"{file} needs a header row with the columns case and grade.")
    grades: dict[str, str] = {}
    for line, row in table.rows.items():
        names = {folded(cell) for cell in (row.get("case", ""), *(cells[line] for cells in years))}
        for name in names - {"", "na"}:
            if (grade := _grade(row["grade"])) and grades.setdefault(name, grade) != grade:
                raise FibonetError(f"{file}, line {line}: {name} has two grades. Keep one.")
    return grades


def _grade(cell: str) -> str:
    return (
        "" if folded(cell) in ("na", "n/a", "nan", "-", "?", "unknown") else grade_named(cell) or cell.upper()
    )


def _require_distinct(names: Sequence[str], where: Path) -> None:
    if repeated := [name for name, count in Counter(map(folded, names)).items() if count > 1]:
        raise FibonetError(
            f"{where} has more than one case named {some(repeated, 3)}. Keep one, or rename them."
        )
