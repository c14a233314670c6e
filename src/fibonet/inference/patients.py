"""Whose each input of `predict` is, and one answer for each of them."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

import numpy as np

from fibonet.data.manifests.ids import are_ids
from fibonet.data.manifests.manifest import as_spelt_in, folded
from fibonet.data.manifests.words import has_number, says_diagnosis, says_person
from fibonet.errors import FibonetError
from fibonet.inference.predictor import Answers
from fibonet.inference.slices import pooled_answer
from fibonet.readers.formats import volume_suffix
from fibonet.readers.volume_names import patient_of, subject_of
from fibonet.runs.predictions import Predictions
from fibonet.tables import is_table


def predicted_patients(
    answers: Answers,
    classes: list[str],
    inputs: Sequence[Path],
    pattern: str | None,
    label_column: str | None,
) -> Predictions | None:
    """`pattern` and `label_column` are the run's. None where no input's patient is known."""
    parts = answers.parts or []
    files = [_file_of(answers.names[rows[0]]) for rows in parts]
    patients = _by_volume_name(files) | _by_folder(files, inputs) | _by_pattern(files, pattern)
    for folder in inputs:
        patients |= _by_table(folder, label_column)

    rows_of: dict[str, list[int]] = defaultdict(list)
    spellings: dict[str, str] = {}
    for file, rows in zip(files, parts, strict=True):
        if patient := patients.get(file):
            rows_of[spellings.setdefault(folded(patient), patient)] += rows
    return _pooled(answers, classes, dict(sorted(rows_of.items()))) if rows_of else None


def _pooled(answers: Answers, classes: list[str], rows_of: dict[str, list[int]]) -> Predictions:
    """A patient is unfamiliar if most slices are, and has a tumour found if any slice has."""
    odd, findings, patients = answers.unfamiliar, answers.findings, rows_of.values()
    return Predictions(
        list(rows_of),
        [""] * len(rows_of),
        classes,
        np.stack([pooled_answer(answers.probabilities, findings, rows, classes) for rows in patients]),
        unfamiliar=[2 * sum(odd[row] for row in rows) > len(rows) for rows in patients] if odd else None,
        tumour_found=[any(findings[row].is_found for row in rows) for rows in patients] if findings else None,
    )


def _file_of(name: str) -> str:
    """Without the part that names a slice."""
    return re.sub(r"(#[^/#.]+)+$", "", name)


def _by_volume_name(files: Collection[str]) -> dict[str, str]:
    volumes = {file: PurePosixPath(file) for file in files if volume_suffix(file)}
    return {
        file: as_spelt_in(file, patient_of(subject_of(path) or path.parent.name))
        for file, path in volumes.items()
    }


def _by_folder(files: Collection[str], inputs: Sequence[Path]) -> dict[str, str]:
    """The highest level of folders that are named like patients, from the given folders down."""
    tops = {(path if path.is_dir() else path.parent).parent for path in inputs}
    start = min(len(top.parts) for top in tops)
    paths = {file: Path(file).parts[start:] for file in files}
    for level in range(max(map(len, paths.values()), default=0) - 1):
        below = {file: parts for file, parts in paths.items() if len(parts) > level + 1}
        if len(below) > len(paths) / 2 and _are_patients(below.values(), level):
            homes = {parts[: level + 1] for parts in below.values()}
            # Each class may number its own patients from 1.
            is_repeated = max(Counter(home[-1] for home in homes).values()) > 1 and any(
                home[-1].isdecimal() for home in homes
            )
            return {
                file: "/".join(parts[0 if is_repeated else level : level + 1])
                for file, parts in below.items()
            }
    return {}


def _are_patients(paths: Collection[tuple[str, ...]], level: int) -> bool:
    names = {parts[level] for parts in paths}
    if are_ids(names):
        return True
    # Too few to tell as a series: `patient_7`, or `TCGA_CS_4942/TCGA_CS_4942_1.tif`.
    names_its_files = all(parts[-1].startswith(parts[level]) for parts in paths)
    return all(
        has_number(name)
        and (says_person(name) or (names_its_files and not says_diagnosis(name) and len(name) > 5))
        for name in names
    )


def _by_pattern(files: Collection[str], pattern: str | None) -> dict[str, str]:
    """New scans need not follow the run's pattern."""
    matches = (
        {file: re.search(pattern, PurePosixPath(file).name, re.IGNORECASE) for file in files}
        if pattern
        else {}
    )
    found = {file: match[1 if match.lastindex else 0] for file, match in matches.items() if match}
    return found if len(found) == len(files) else {}


def _by_table(folder: Path, label_column: str | None) -> dict[str, str]:
    """As `fit` would read the folder, if it holds a table."""
    if not (folder.is_dir() and any(is_table(file.name) for file in folder.iterdir())):
        return {}
    # Here, as an exported model starts quickly only without it.
    from fibonet.data.manifests.source import Source

    for column in dict.fromkeys([label_column, None]):
        with suppress(FibonetError):
            manifest = Source(str(folder), slices="all", label_column=column).load()
            scans = [] if manifest.patients_guessed else manifest.scans
            files = {(manifest.folder / _file_of(scan.path)).as_posix(): scan.patient for scan in scans}
            return {file: patient for file, patient in files.items() if patient}
    return {}
