"""EL-APMC's eight features of a BraTS label volume."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from fibonet.errors import FibonetError, some
from fibonet.grading.conventions import CONVENTIONS, REGIONS, Convention, ConventionKey
from fibonet.grading.folders import Case
from fibonet.grading.label_choice import HIGHEST_LABEL, Anatomy, LabelVolume, settle_convention
from fibonet.readers.base import UnreadableImage
from fibonet.readers.formats import read_volume
from fibonet.readers.reading import map_ahead, usable_cores

COLUMNS = [f"{region}_{kind}" for region in REGIONS for kind in ("mean", "ratio")]

_MOST_PROBLEMS = 10
# A scan has many more distinct values than any label map.
_MOST_LABEL_VALUES = 16
# Of the field of view. A brain fills about a sixth, and BraTS's largest tumours a twenty-fifth.
_BRAIN_SHARE = 0.08


@dataclass(frozen=True)
class Counts:
    """By label, its voxels and the axial slices that hold it. Copies of a file have equal counts."""

    file: Path = field(compare=False)
    voxels: dict[int, int]
    slices: dict[int, set[int]]
    anatomy: Anatomy


def describe_cases(
    cases: Sequence[Case], asked: ConventionKey | None
) -> tuple[NDArray[np.float64], ConventionKey]:
    """A row of `COLUMNS` for each case, and the convention that was used. The error names each bad case."""
    counted = map_ahead(_count_or_complain, cases, min(usable_cores(), 8))
    results = list(tqdm(counted, "Reading", len(cases), unit="case", leave=False, disable=None))
    _complain([result for result in results if isinstance(result, str)])
    counts = [result for result in results if isinstance(result, Counts)]
    volumes = [LabelVolume(case.name, n.file, n.anatomy) for case, n in zip(cases, counts, strict=True)]
    key = settle_convention(volumes, asked)
    tumour = {label for label, tissue in CONVENTIONS[key].tissues.items() if tissue in REGIONS}
    _complain(
        [
            f"The case {volume.case}: {volume.file} has only a resection cavity, so no features. Remove it."
            for volume in volumes
            if tumour.isdisjoint(volume.anatomy.labels)
        ]
    )
    return np.array([_features(count, CONVENTIONS[key]) for count in counts]), key


def _complain(problems: list[str]) -> None:
    if (more := len(problems) - _MOST_PROBLEMS) > 0:
        problems = [*problems[:_MOST_PROBLEMS], f"And {more} more cases."]
    if problems:
        raise FibonetError("\n".join(problems))


def _features(counts: Counts, convention: Convention) -> list[float]:
    voxels, slices = dict.fromkeys(REGIONS, 0), set()
    for label, tissue in convention.tissues.items():
        if tissue in REGIONS and label in counts.voxels:
            voxels[tissue] = counts.voxels[label]
            slices |= counts.slices[label]
    total = sum(voxels.values())
    return [feature for count in voxels.values() for feature in (count / len(slices), count / total)]


def _count_or_complain(case: Case) -> Counts | str:
    found, problems = {}, []
    for file in case.candidates:
        try:
            found[file] = _count(file)
        except FibonetError as error:
            problems.append(str(error))
    # Beside a volume of several labels, one of 0 and 1 is a brain mask.
    found = {file: counts for file, counts in found.items() if set(counts.voxels) != {1}} or found
    if len(found) == 1 or (found and all(counts == next(iter(found.values())) for counts in found.values())):
        return next(iter(found.values()))
    rivals = f"{some(file.name for file in found)} could each be its label volume. Keep one."
    return f"The case {case.name}: {rivals if found else problems[0]}"


def _count(file: Path) -> Counts:
    try:
        volume = read_volume(file, axial=True)
    except UnreadableImage as error:
        raise FibonetError(f"{file}: {error}. Replace it.") from error
    box = _box_around(volume)
    tumour = volume[box]
    values, voxels = np.unique(tumour[tumour != 0], return_counts=True)
    if not len(values):
        raise FibonetError(f"{file} is empty, so it has no features. Replace or remove it.")
    if len(values) > _MOST_LABEL_VALUES:
        raise FibonetError(f"{file} has {len(values):,} grey levels, so it is a scan. Give the label volume.")
    if unknown := [value for value in values.tolist() if value not in range(1, HIGHEST_LABEL + 1)]:
        raise FibonetError(f"{file} has the unknown label {unknown[0]:g}. BraTS's are 0 to {HIGHEST_LABEL}.")
    if values.tolist() == [1] and voxels[0] > _BRAIN_SHARE * volume.size:
        raise FibonetError(f"{file} is one large region, so it is a brain mask. Give the label volume.")
    labels = [int(value) for value in values]
    slices = {
        label: set((box[0].start + np.flatnonzero((tumour == label).any(axis=(1, 2)))).tolist())
        for label in labels
    }
    return Counts(file, dict(zip(labels, voxels.tolist(), strict=True)), slices, Anatomy.of(tumour))


def _box_around(volume: NDArray[Any]) -> tuple[slice, ...]:
    """Around all that is not 0. A tumour fills little of its volume, so the box is much quicker to study."""
    inside = volume != 0
    plane = inside.any(axis=0)
    spans = map(np.flatnonzero, (inside.any(axis=(1, 2)), plane.any(axis=1), plane.any(axis=0)))
    return tuple(slice(span[0], span[-1] + 1) if len(span) else slice(0, 0) for span in spans)
