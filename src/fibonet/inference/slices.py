"""From files to answers: for each slice, for each volume, and whether they are unfamiliar.

An exported file needs no more than this, and starts quickly only while it imports no grouping or scoring.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import batched, chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fibonet.data.channels import lacks_a_sequence
from fibonet.data.familiarity import Familiarity, traits
from fibonet.data.preprocessing import Pixels, Preprocessing
from fibonet.errors import FibonetError
from fibonet.evaluation.pooling import answering_slices, pooled_probabilities
from fibonet.inference.predictor import Answers, Finding, Part
from fibonet.readers.inputs import Inputs
from fibonet.readers.reading import Reader, describe_unreadable
from fibonet.runs.predictions import Probabilities

log = logging.getLogger(__name__)


class Readings(NamedTuple):
    """The reason for each file in `failures`, and in the other fields a row for each that can be read."""

    probabilities: Probabilities
    traits: list[NDArray[np.float32]]
    failures: dict[Path, str]
    findings: list[Finding] | None = None

    def require_all(self) -> Probabilities:
        if self.failures:
            raise FibonetError(describe_unreadable(self.failures))
        return self.probabilities


def read_and_predict(
    files: Sequence[Path],
    preprocessing: Preprocessing,
    predict_images: Callable[[Iterable[Pixels]], Probabilities],
) -> Readings:
    reader = Reader(files, preprocessing.image, "Predicting", preprocessing.version)
    found = []

    def images() -> Iterator[Pixels]:
        for _, image in reader:
            found.append(traits(image))
            yield image

    return Readings(predict_images(counting_missing_sequences(images())), found, reader.failures)


def counting_missing_sequences(images: Iterable[Pixels]) -> Iterator[Pixels]:
    lacking = total = 0
    for image in images:
        lacking, total = lacking + lacks_a_sequence(image), total + 1
        yield image
    if lacking:
        log.warning("%d of %d scans lack a sequence; the others stand in.", lacking, total)


def slice_and_volume_answers(
    found: Inputs,
    readings: Readings,
    classes: Sequence[str],
    familiarity: Familiarity | None,
    outlines: Mapping[str, str] | None = None,
) -> Answers:
    """The slices' rows, and then a row for each volume. `outlines` has the volumes' files."""
    probabilities, traits, failures, _ = readings
    findings = None if readings.findings is None else list(readings.findings)
    rows = {file: row for row, file in enumerate(file for file in found.names if file not in failures)}
    odd = familiarity.unfamiliar(np.array(traits)) if familiarity else np.zeros(len(rows), bool)
    names, flags, blocks = [found.names[file] for file in rows], odd.tolist(), [probabilities]
    in_volumes = set(chain(*found.volumes.values()))
    parts = [Part(names[row], [row], found.ids[file]) for file, row in rows.items() if file not in in_volumes]
    for name, files in found.volumes.items():
        if slices := [rows[file] for file in files if file in rows]:
            telling = [rows[file] for file in files if file in rows and file not in found.faint]
            usable, is_odd = answering_slices({row: flags[row] for row in telling or slices})
            names.append(name)
            flags.append(is_odd)
            parts.append(Part(min(names[row] for row in slices), usable, found.ids[files[0]]))
            blocks.append(pooled_answer(probabilities, findings, usable, classes)[None])
            if findings is not None:
                largest = max((findings[row] for row in usable), key=_extent)
                findings.append(largest._replace(outline=outlines[name] if outlines else ""))
    named = {Path(found.names[file]): reason for file, reason in failures.items()} | found.failures
    complaint = describe_unreadable(named) if named else ""
    return Answers(names, np.concatenate(blocks), flags if familiarity else None, complaint, findings, parts)


def _extent(finding: Finding) -> tuple[bool, float, int]:
    return finding.is_found, finding.mm2 or 0.0, finding.pixels


def pooled_answer(
    probabilities: Probabilities, findings: Sequence[Finding] | None, rows: list[int], classes: Sequence[str]
) -> Probabilities:
    extents = None if findings is None else [findings[row].extent for row in rows]
    return pooled_probabilities(probabilities[rows], classes, extents)


def batches(images: Iterable[Pixels], size: int) -> Iterator[Pixels]:
    return map(np.stack, batched(images, size, strict=False))
