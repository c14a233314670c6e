"""Patient ids from folder names, file names and headers. A header's id goes no further than this."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

from fibonet.data.grouping.similarity import joined_by
from fibonet.data.manifests.manifest import Scan, folded
from fibonet.errors import FibonetError, some

# An anonymiser's constant has more studies than a patient would.
_USUAL_VISITS, _MOST_VISITS = 4, 60
_PLACEHOLDER = re.compile(r"[\W0x_]*|anon[a-z]*|unknown|none|n/?a|null|patient(.?id)?|removed|de-?identified")
_PLANE_OR_SEQUENCE = re.compile(
    r"((ax|axial|tra|transverse|cor|coronal|sag|sagg?itt?al|t[12](w|c|ce|gd|n|f)?|flair|dwi|adc|swi)[\W_]*)+",
    re.IGNORECASE,
)


def with_header_patients(
    scans: Sequence[Scan], ids: Mapping[str, Sequence[str]]
) -> tuple[list[Scan], list[str]]:
    """Scans share a patient if they did before, or if they share a trusted id; and notes.

    `ids` has, by path, the patient's id, and then those that stand in for it, such as the study's.
    """
    labels: dict[tuple[int, str], set[str]] = defaultdict(set)
    studies: dict[tuple[int, str], set[str]] = defaultdict(set)
    for scan in scans:
        for key in enumerate(map(folded, ids[scan.path])):
            labels[key].add(scan.label)
            studies[key].update(ids[scan.path][1:2])
    if not labels:
        return list(scans), []
    rivals, all_studies = Counter(rank for rank, _ in labels), len(set().union(*studies.values()))

    def is_trusted(key: tuple[int, str]) -> bool:
        visits = len(studies[key])
        is_constant = (rivals[key[0]] == 1 and len(labels[key]) > 1) or visits > _MOST_VISITS
        return not (
            _PLACEHOLDER.fullmatch(key[1]) or is_constant or visits >= max(_USUAL_VISITS, all_studies / 2)
        )

    keys = [next(filter(is_trusted, enumerate(map(folded, ids[scan.path]))), None) for scan in scans]
    people = np.arange(len(scans))
    for names in ([scan.patient for scan in scans], [str(key or "") for key in keys]):
        people = joined_by(
            people, np.flatnonzero([bool(name) for name in names]), [*filter(None, names)] or np.empty(0, str)
        )
    doubted = sum(
        bool(ids[s.path]) and not s.patient and (not key or key[0] > 0)
        for s, key in zip(scans, keys, strict=True)
    )
    notes = [
        f"The patient ids of {doubted} slices are blank or constant, so those are kept together by study "
        "where they name one. A patient's other visits may still overlap between the sets."
    ]
    numbered = [
        replace(scan, patient=f"patient {person + 1}") if key or scan.patient else scan
        for scan, key, person in zip(scans, keys, people.tolist(), strict=True)
    ]
    return numbered, notes * bool(doubted)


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
