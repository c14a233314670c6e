"""Which scans `gradcam` explains, and which of them its figures show."""

import logging
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from fibonet.data.cohort import Cohort
from fibonet.data.grouping.fingerprints import are_copies
from fibonet.data.grouping.groups import varied
from fibonet.data.manifests.catalogue import english_names
from fibonet.data.manifests.class_names import matching_class
from fibonet.data.manifests.manifest import Manifest
from fibonet.data.manifests.masks import Mask, have_same_proportions, masks_among, read_mask
from fibonet.data.manifests.source import Source
from fibonet.data.record import DataRecord
from fibonet.errors import FibonetError
from fibonet.readers.archives import is_archive
from fibonet.readers.base import UnreadableImage
from fibonet.readers.inputs import find_inputs
from fibonet.readers.reading import describe_unreadable
from fibonet.storage import PathLike
from fibonet.tables import is_table

log = logging.getLogger(__name__)

_OVERVIEW_SCANS = 12


@dataclass(frozen=True)
class Subject:
    """A scan. Its `label` is '' where it is not known."""

    file: Path
    path: str
    group: int
    label: str = ""
    mask: Path | None = None
    was_trained_on: bool = False

    def tumour(self, shape: tuple[int, ...], version: int) -> Mask | None:
        """Its mask, which must fit a scan of `shape`. None without a mask, or for an empty one."""
        if not self.mask:
            return None
        mask = read_mask(self.mask, self.file, version)
        if not have_same_proportions(mask.shape, shape):
            raise UnreadableImage("a mask of other proportions than its scan")
        return mask if mask.any() else None


def held_out_scans(records: Sequence[DataRecord], part: str, root: PathLike | None) -> list[Subject]:
    """The scans that lie in `part` for every run, so that no run is shown on what it has learnt."""
    first = records[0]
    if not all(record.keys[part] for record in records):
        raise FibonetError("A final model holds no scan out. Name the scans with --input.")
    source = first.source.moved_to(str(root)) if root else first.source
    cohort = Cohort(source.load(), first.preprocessing)
    shared = set.intersection(*(set(record.keys[part]) for record in records))
    if not (rows := [row for row in first.rows(part, cohort) if cohort.keys[row] in shared]):
        raise FibonetError(f"The runs have no {part} scan in common. Name the scans with --input.")
    return _subjects(cohort, rows, first.classes)


def given_scans(inputs: Sequence[Path], records: Sequence[DataRecord]) -> list[Subject]:
    """One manifest, or one folder of the model's classes, gives labels. Other input has none."""
    # A grey run can read a stack of sequences, but not the reverse.
    first = max(records, key=lambda record: len(record.preprocessing.sequences))
    if len(inputs) == 1 and (manifest := _labelled(inputs[0], first)):
        cohort = Cohort(manifest, first.preprocessing)
        subjects = _subjects(cohort, range(len(manifest.scans)), first.classes)
        trained_on = [sketch for record in records for sketch in record.sketches["train"]]
        seen = are_copies(cohort.previews, trained_on)
        if seen.any():
            log.info("%d of the scans were trained on. They are drawn, but not scored on masks.", seen.sum())
        return [replace(scan, was_trained_on=bool(met)) for scan, met in zip(subjects, seen, strict=True)]
    found = find_inputs(inputs, first.preprocessing.version, masks_among, first.preprocessing.sequences)
    if found.failures:
        raise FibonetError(describe_unreadable(found.failures))
    return [Subject(file, name, number) for number, (file, name) in enumerate(found.names.items())]


def choose_sheets(
    predictions: Mapping[Subject, Sequence[str]], count: int
) -> dict[str, tuple[str, list[Subject]]]:
    """The title and the scans of each figure, by file name. Heat maps and confidence have no say in it."""

    def some_of(subjects: Sequence[Subject], most: int) -> list[Subject]:
        return [subjects[row] for row in varied([subject.group for subject in subjects], most)]

    by_class = defaultdict(list)
    for subject, predicted in predictions.items():
        by_class[subject.label or predicted[0]].append(subject)
    classes = sorted(by_class)
    sheets = {}
    for number, (label, name) in enumerate(zip(classes, english_names(classes), strict=True), start=1):
        stem = f"gallery-{number:02}-{file_word(label)}"
        sheets[stem] = (
            name if by_class[label][0].label else f"Predicted: {name}",
            some_of(by_class[label], count),
        )
    firsts = [subjects[0] for _, subjects in sheets.values()]
    sheets["overview"] = "A scan of each class", some_of(firsts, _OVERVIEW_SCANS)
    wrong = [scan for scan, predicted in predictions.items() if scan.label and set(predicted) != {scan.label}]
    if wrong:
        sheets["mistakes"] = "Mistakes", some_of(wrong, count)
    return sheets


def file_word(name: str) -> str:
    """A user's name as a short part of a file name, on any system."""
    return re.sub(r"[^\w+-]+", "_", name).strip("_")[:40]


def _labelled(path: Path, record: DataRecord) -> Manifest | None:
    source = Source(str(path), version=record.preprocessing.version, sequences=record.source.sequences)
    # A table of the same kind as the run's has the same column.
    if record.source.label_column and (path.is_dir() or is_table(path.name)):
        with suppress(FibonetError):
            return replace(source, label_column=record.source.label_column).load_as_new()
    if is_table(path.name) or path.suffix.casefold() == ".txt" or any(path.glob("manifest.csv")):
        return source.load_as_new()
    try:
        manifest = source.load_as_new() if path.is_dir() or is_archive(path) else None
    except FibonetError:
        return None
    if manifest and any(matching_class(label, record.classes) for label in manifest.classes):
        for note in manifest.notes:
            log.info("%s", note)
        return manifest
    return None


def _subjects(cohort: Cohort, rows: Sequence[int], classes: Sequence[str]) -> list[Subject]:
    folder, scans = cohort.manifest.folder, cohort.manifest.scans
    labels = {label: matching_class(label, classes) or "" for label in cohort.manifest.classes}
    subjects = []
    for row in rows:
        scan = scans[row]
        mask = folder / scan.mask if scan.mask else None
        subjects.append(Subject(folder / scan.path, scan.path, cohort.groups[row], labels[scan.label], mask))
    return subjects
