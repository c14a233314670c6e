"""Whose each scan is, by file names and headers. A header's id goes no further than this."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np

from fibonet.data.grouping.similarity import joined_by
from fibonet.data.manifests.manifest import Scan, as_spelt_in, folded, tidied
from fibonet.errors import FibonetError, some
from fibonet.readers.files import passed_over
from fibonet.readers.volume_names import (
    LABEL_FOLDER,
    home_of,
    is_mask,
    patient_of,
    role_of,
    subject_of,
    words_beside_role,
)

# An anonymiser's constant has more studies than a patient would.
_USUAL_VISITS, _MOST_VISITS = 4, 60
_PLACEHOLDER = re.compile(r"[\W0x_]*|anon[a-z]*|unknown|none|n/?a|null|patient(.?id)?|removed|de-?identified")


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
        patients[scan.path] = (match[1 if match.lastindex else 0] or "").strip() if match else ""
    if missed := [path for path, patient in patients.items() if not patient]:
        raise FibonetError(
            f"data.patient_pattern {pattern!r} finds no patient in {some(missed, 3)}. "
            "Widen the pattern, or list the patients in a CSV manifest."
        )
    return tidied([replace(scan, patient=patients[scan.path]) for scan in scans])


def with_subjects(
    scans: Sequence[Scan], volume_paths: set[str], picked: set[str], version: int
) -> tuple[list[Scan], list[str]]:
    """Each volume with its patient and mask, less the masks themselves; and notes. `picked` are no masks."""
    volumes = {scan: PurePosixPath(scan.path) for scan in scans if scan.path in volume_paths}
    masks = {scan for scan, file in volumes.items() if scan.path not in picked and is_mask(file, version)}
    subjects = _subjects(list(volumes.values()))
    by_subject, by_patient = defaultdict(list), defaultdict(list)
    # A label volume before what is only called a mask.
    for scan in sorted(masks, key=lambda scan: (role_of(volumes[scan]) != "label", scan.path)):
        if not re.search("brain(?!_3more)|roi", volumes[scan].name, re.IGNORECASE):
            by_subject[scan.label, scan.patient, subjects[volumes[scan]]].append(scan.path)
            by_patient[scan.patient, _home(volumes[scan])].append(scan.path)

    named_scans = {words_beside_role(file) for scan, file in volumes.items() if scan not in masks}

    def completed(scan: Scan) -> Scan:
        file = volumes[scan]
        found = by_subject[scan.label, scan.patient, subjects[file]]
        if not found and scan.patient and len(in_folder := by_patient[scan.patient, _home(file)]) == 1:
            found = in_folder
        if version > 1:
            found = _of_same_visit(file, found, named_scans)
        patient = as_spelt_in(scan.patient or scan.path, patient_of(scan.patient or subjects[file]))
        return replace(scan, patient=patient, mask=scan.mask or next(iter(found), ""))

    kept = [completed(scan) if scan in volumes else scan for scan in scans if scan not in masks]
    notes = passed_over(
        sorted({scan.path for scan in masks} - {scan.mask for scan in kept}),
        "named as masks, but of no tumour or scan here",
    )
    if guessed := [
        patient_of(subjects[file]) for scan, file in volumes.items() if not scan.patient and scan not in masks
    ]:
        notes.append(
            f"By name, {len(guessed)} volumes are of {len(set(guessed))} patients. If that is wrong, "
            "give patient folders, a patient column or data.patient_pattern."
        )
    return kept, notes


def with_header_patients(
    scans: Sequence[Scan], ids: Mapping[str, Sequence[str]]
) -> tuple[list[Scan], list[str], bool]:
    """Scans share a patient if they did before, or if they share a trusted id.

    Also returns notes, and whether any id is trusted.
    `ids` has, by path, the patient's id, and then those that stand in for it, such as the study's.
    """
    labels: dict[tuple[int, str], set[str]] = defaultdict(set)
    studies: dict[tuple[int, str], set[str]] = defaultdict(set)
    for scan in scans:
        for key in enumerate(map(folded, ids[scan.path])):
            labels[key].add(scan.label)
            studies[key].update(ids[scan.path][1:2])
    if not labels:
        return list(scans), [], False
    rivals, all_studies = Counter(rank for rank, _ in labels), len(set().union(*studies.values()))

    def is_trusted(key: tuple[int, str]) -> bool:
        visits = len(studies[key])
        is_constant = (rivals[key[0]] == 1 and len(labels[key]) > 1) or visits > _MOST_VISITS
        return not (
            _PLACEHOLDER.fullmatch(key[1]) or is_constant or visits >= max(_USUAL_VISITS, all_studies / 2)
        )

    keys = [next(filter(is_trusted, enumerate(map(folded, ids[scan.path]))), None) for scan in scans]
    people = np.arange(len(scans))
    for names in ([folded(scan.patient) for scan in scans], [str(key or "") for key in keys]):
        people = joined_by(
            people, np.flatnonzero([bool(name) for name in names]), [*filter(None, names)] or np.empty(0, str)
        )
    doubted = sum(
        bool(ids[scan.path]) and not scan.patient and (not key or key[0] > 0)
        for scan, key in zip(scans, keys, strict=True)
    )
    notes = []
    if doubted:
        notes.append(
            f"The patient ids of {doubted} slices are blank or constant, so those are kept together by study "
            "where they name one. A patient's other visits may still overlap between the sets."
        )
    names_of = _names(scans, people.tolist())
    named = [
        replace(scan, patient=names_of[person]) if key or scan.patient else scan
        for scan, key, person in zip(scans, keys, people.tolist(), strict=True)
    ]
    return named, notes, any(keys)


def _names(scans: Sequence[Scan], people: Sequence[int]) -> dict[int, str]:
    """Never a header's id: a name that the user gave, or else their own folder, or else their first file."""
    scans_of, people_in = defaultdict(list), defaultdict(set)
    for scan, person in zip(scans, people, strict=True):
        scans_of[person].append(scan)
        for folder in PurePosixPath(scan.path).parents[:-1]:
            people_in[folder].add(person)

    def name(own: list[Scan]) -> str:
        first = PurePosixPath(own[0].path)
        homes = [str(folder) for folder in first.parents[:-1] if len(people_in[folder]) == 1]
        return next((scan.patient for scan in own if scan.patient), homes[-1] if homes else str(first))

    names = {person: name(own) for person, own in scans_of.items()}
    # A folder may be called as another patient is.
    counts = Counter(map(folded, names.values()))
    return {
        person: f"{name} ({person + 1})" if counts[folded(name)] > 1 else name
        for person, name in names.items()
    }


def _subjects(files: Sequence[PurePosixPath]) -> dict[PurePosixPath, str]:
    names = {file: subject_of(file) for file in files}
    homes_of, names_in = defaultdict(set), defaultdict(set)
    for file, name in names.items():
        homes_of[name].add(_home(file))
        names_in[_home(file)].add(name)

    def subject(file: PurePosixPath) -> str:
        name, home = names[file], _home(file)
        # Patients outnumber sequences, so a name that many small folders share is a sequence's.
        if not name or len(homes_of[name]) > len(names_in[home]):
            return home.name if patient_of(home.name) != home.name.casefold() else str(home)
        # `p01_foo` beside `p01` is a sequence that has no known name.
        starts = (name[: gap.start()] for gap in re.finditer(r"[-_. ]", name))
        return next((start for start in starts if start in names_in[home]), name)

    return {file: subject(file) for file in files}


def _of_same_visit(scan: PurePosixPath, masks: list[str], named_scans: set[frozenset[str]]) -> list[str]:
    """The nearest first, and none that is named for another scan, as `p1_seg_2019` beside `p1_t1_2020`."""
    words = words_beside_role(scan)
    theirs = {mask: words_beside_role(PurePosixPath(mask)) for mask in masks}

    def distance(mask: str) -> tuple[bool, int, bool]:
        file = PurePosixPath(mask)
        return role_of(file) != "label", len(words ^ theirs[mask]), _home(file) != _home(scan)

    return sorted(
        (mask for mask in masks if theirs[mask] <= words or theirs[mask] not in named_scans), key=distance
    )


def _home(file: PurePosixPath) -> PurePosixPath:
    """Folders of images and of their masks are one."""
    home = home_of(file)
    return (
        home.parent
        if LABEL_FOLDER.fullmatch(home.name) or re.fullmatch("(?i)images(t[rs])?", home.name)
        else home
    )
