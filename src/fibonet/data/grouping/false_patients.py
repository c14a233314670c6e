"""Patients that were guessed from names, tested against the pixels."""

from collections import Counter
from dataclasses import replace

import numpy as np

from fibonet.data.grouping.similarity import Indices, joined_by, numbered
from fibonet.data.manifests.manifest import Manifest

# Of the scans. A few misfiled ones only join their patients in the split.
_MANY_SHARED = 0.2
# Of the joined patients, for each class. Fewer could not fill the three parts of a split.
_FEWEST_PATIENTS = 3


def with_believable_patients(manifest: Manifest, copy_sets: Indices) -> Manifest:
    """Patients who share many copies are one patient; and none at all, if that leaves too few."""
    scans = manifest.scans
    rows = np.flatnonzero([bool(scan.patient) for scan in scans])
    if not (manifest.patients_guessed and len(rows)):
        return manifest
    guessed, sets = numbered([scans[row].patient for row in rows]), copy_sets[rows]
    owners = np.bincount(np.unique(np.column_stack([sets, guessed]), axis=0)[:, 0])
    shared = int((owners[sets] > 1).sum())
    if shared < _MANY_SHARED * len(rows):
        return manifest

    people = joined_by(guessed, np.arange(len(rows)), sets).tolist()
    finding = (
        f"The {guessed.max() + 1} patients from {manifest.patients_from} are not believed: {shared} of their "
        f"{len(rows)} scans have a copy under another."
    )
    by_class = Counter(label for label, _ in set(zip((scans[r].label for r in rows), people, strict=True)))
    if np.median(list(by_class.values())) < _FEWEST_PATIENTS:
        return replace(
            manifest,
            scans=[replace(scan, patient="") for scan in scans],
            patients_from="",
            patients_guessed=False,
            notes=[*manifest.notes, f"{finding} Related scans are found by their pixels."],
        )
    first_names: dict[int, str] = {}
    names = {
        scans[row].patient: first_names.setdefault(person, scans[row].patient)
        for row, person in zip(rows, people, strict=True)
    }
    return replace(
        manifest,
        scans=[replace(scan, patient=names.get(scan.patient, "")) for scan in scans],
        notes=[
            *manifest.notes,
            f"{finding} Those who share one count as one, which leaves {len(first_names)}.",
        ],
    )
