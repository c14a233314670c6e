"""Whose each input of `predict` is, and one answer for each of them."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path, PurePosixPath

import numpy as np

from fibonet.data.manifests.ids import are_ids
from fibonet.data.manifests.manifest import Scan, as_spelt_in, folded
from fibonet.data.manifests.words import (
    has_number,
    says_batch,
    says_circumstance,
    says_diagnosis,
    says_person,
    words_of,
)
from fibonet.errors import FibonetError
from fibonet.inference.predictor import Answers
from fibonet.inference.slices import pooled_answer
from fibonet.readers.formats import volume_suffix
from fibonet.readers.study_paths import plain_path
from fibonet.readers.volume_names import patient_of, subject_of
from fibonet.runs.predictions import Predictions
from fibonet.tables import is_table

_YEAR = re.compile(r"(19|20)\d\d([-_.]?\d\d){0,2}")
# Folders of several people, and those that every patient has.
_MANY = re.compile(r"patients|cases|subjects|participants|cohort|se|sr|series|st|study|visit|ses|session")
_SHORTEST_CODE = 6


def predicted_patients(
    answers: Answers,
    classes: list[str],
    inputs: Sequence[Path],
    pattern: str | None,
    label_column: str | None,
) -> Predictions | None:
    """`pattern` and `label_column` are the run's. None where no input's patient is known."""
    parts = answers.parts or []
    files = [_file_of(part.first) for part in parts]
    patients = _by_volume_name(files) | _by_folder(files, inputs) | _by_pattern(files, pattern)
    for folder in inputs:
        patients |= _by_table(folder, label_column)
    patients |= _by_header({file: part.ids for file, part in zip(files, parts, strict=True)}, patients)

    rows_of: dict[str, list[int]] = defaultdict(list)
    spellings: dict[str, str] = {}
    for file, part in zip(files, parts, strict=True):
        if patient := patients.get(file):
            rows_of[spellings.setdefault(folded(patient), patient)] += part.rows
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
    """From the given folders down. In doubt a patient is split in two, rather than mixed with another."""
    start = min(len((path if path.is_dir() else path.parent).parent.parts) for path in inputs)
    paths = {file: Path(file).parts[start:] for file in files}
    deepest_first = range(max(map(len, paths.values()), default=0) - 2, -1, -1)
    for are_patients, level in product((_say_patient, _name_their_files, _are_ids), deepest_first):
        below = {file: parts for file, parts in paths.items() if len(parts) > level + 1}
        files_in = defaultdict(list)
        for parts in below.values():
            files_in[parts[level]].append(parts[-1])
        if 2 * len(below) > len(paths) and all(map(_may_be_patient, files_in)) and are_patients(files_in):
            # Each class or site may number its own patients from 1.
            is_repeated = len({parts[: level + 1] for parts in below.values()}) > len(files_in)
            return {
                file: "/".join(parts[0 if is_repeated else level : level + 1])
                for file, parts in below.items()
            }
    return {}


def _may_be_patient(name: str) -> bool:
    is_collection = _YEAR.fullmatch(name) or any(map(_MANY.fullmatch, words_of(name)))
    return has_number(name) and not (
        is_collection or says_circumstance(name) or says_batch(name) or says_diagnosis(name)
    )


def _say_patient(files_in: Mapping[str, list[str]]) -> bool:
    return all(map(says_person, files_in))


def _name_their_files(files_in: Mapping[str, list[str]]) -> bool:
    """As `TCGA_CS_4942/TCGA_CS_4942_1.tif` does."""
    return all(
        len(name) >= _SHORTEST_CODE and file.startswith(name)
        for name, files in files_in.items()
        for file in files
    )


def _are_ids(files_in: Mapping[str, list[str]]) -> bool:
    return are_ids(files_in)


def _by_pattern(files: Collection[str], pattern: str | None) -> dict[str, str]:
    """New scans need not follow the run's pattern."""
    matches = (
        {file: re.search(pattern, PurePosixPath(file).name, re.IGNORECASE) for file in files}
        if pattern
        else {}
    )
    found = {file: match[1 if match.lastindex else 0] for file, match in matches.items() if match}
    return found if len(found) == len(files) else {}


def _by_header(ids: Mapping[str, Sequence[str]], patients: Mapping[str, str]) -> dict[str, str]:
    """Joined with the `patients` that are known otherwise. No name is a header's text."""
    if not any(ids.values()):
        return {}
    # Here, as it needs SciPy.
    from fibonet.data.manifests.patients import with_header_patients

    paths = {file: plain_path(Path(file)) for file in sorted(ids)}
    shared = os.path.commonprefix([path.parent.parts for path in paths.values()])  # noqa: RUF071
    below = {file: "/".join(path.parts[len(shared) :]) for file, path in paths.items()}
    # With patients for classes, an anonymiser's one id for several of them is not trusted.
    scans = [Scan(path, patients.get(file, ""), patients.get(file, "")) for file, path in below.items()]
    named, _, _ = with_header_patients(scans, {path: ids[file] for file, path in below.items()})
    found = {file: scan.patient for file, scan in zip(below, named, strict=True) if scan.patient}
    is_alone = shared and not patients and len(set(found.values())) == 1
    return dict.fromkeys(found, shared[-1]) if is_alone else found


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
