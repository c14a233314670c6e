"""Patient ids from folder and file names."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path, PurePosixPath

from fibonet.data.manifest import Scan, folded
from fibonet.errors import FibonetError, some

_PLANE_OR_SEQUENCE = re.compile(
    r"((ax|axial|tra|transverse|cor|coronal|sag|sagg?itt?al|t[12](w|c|ce|gd|n|f)?|flair|dwi|adc|swi)[\W_]*)+",
    re.IGNORECASE,
)


def folder_patients(root: Path, labels: list[str], subfolders: list[list[str]], certain: bool) -> list[str]:
    """Each scan's patient, from the folders between its class and its file; '' where there is none.

    Taking other folders for patients would put every real patient in every part of the split, and call
    it leak-free. So unless the user is `certain`, planes and sequences are skipped and doubt is an error.
    """
    while True:
        names = [folded(parts[0]) if parts else "" for parts in subfolders]
        distinct = set(names) - {""}
        if certain or not distinct:
            return names
        if not all(map(_PLANE_OR_SEQUENCE.fullmatch, distinct)):
            break
        subfolders = [parts[1:] for parts in subfolders]

    classes = Counter(name for name, _ in set(zip(names, labels, strict=True)))
    shared_words = {name for name in distinct if classes[name] > 1 and not re.search(r"\d", name)}
    if sum(name in shared_words for name in names) > len(names) / 2:
        raise FibonetError(
            f"{root}: the classes would be {some(sorted(set(labels)), 3)}, and they share the subfolders "
            f"{some(sorted(shared_words), 3)}. If those are the real classes, use a CSV manifest. "
            "Otherwise set --data.patient_folders true if they are patients, or false if not."
        )
    return names


def with_pattern_patients(scans: list[Scan], pattern: str) -> list[Scan]:
    try:
        search = re.compile(pattern, re.IGNORECASE).search
    except re.error as error:
        raise FibonetError(
            f"data.patient_pattern {pattern!r} is not a regular expression: {error}."
        ) from error
    patients = {}
    for scan in scans:
        match = search(PurePosixPath(scan.path).name)
        patients[scan.path] = folded(match[1 if match.lastindex else 0] or "") if match else ""
    if missed := [path for path, patient in patients.items() if not patient]:
        raise FibonetError(
            f"data.patient_pattern {pattern!r} finds no patient in {some(missed, 3)}. "
            "Widen the pattern, or list the patients in a CSV manifest."
        )
    return [replace(scan, patient=patients[scan.path]) for scan in scans]
