"""Which volumes are one subject's, and which of them is its tumour mask."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from fibonet.data.manifests.manifest import Scan
from fibonet.readers.files import passed_over
from fibonet.readers.volume_names import LABEL_FOLDER, home_of, is_mask, patient_of, role_of, subject_of


def with_subjects(
    scans: Sequence[Scan], volume_paths: set[str], picked: set[str]
) -> tuple[list[Scan], list[str]]:
    """Each volume with its patient and mask, less the masks themselves; and notes. `picked` are no masks."""
    volumes = {scan: PurePosixPath(scan.path) for scan in scans if scan.path in volume_paths}
    masks = {scan for scan, file in volumes.items() if scan.path not in picked and is_mask(file)}
    subjects = _subjects(list(volumes.values()))
    by_subject, by_patient = defaultdict(list), defaultdict(list)
    # A label volume before what is only called a mask.
    for scan in sorted(masks, key=lambda scan: (role_of(volumes[scan]) != "label", scan.path)):
        if not re.search("brain(?!_3more)|roi", volumes[scan].name, re.IGNORECASE):
            by_subject[scan.label, scan.patient, subjects[volumes[scan]]].append(scan.path)
            by_patient[scan.patient, _home(volumes[scan])].append(scan.path)

    def completed(scan: Scan) -> Scan:
        file = volumes[scan]
        found = by_subject[scan.label, scan.patient, subjects[file]]
        if not found and scan.patient and len(in_folder := by_patient[scan.patient, _home(file)]) == 1:
            found = in_folder
        return replace(
            scan, patient=patient_of(scan.patient or subjects[file]), mask=scan.mask or next(iter(found), "")
        )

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


def _home(file: PurePosixPath) -> PurePosixPath:
    """Folders of images and of their masks are one."""
    home = home_of(file)
    return (
        home.parent
        if LABEL_FOLDER.fullmatch(home.name) or re.fullmatch("(?i)images(t[rs])?", home.name)
        else home
    )
